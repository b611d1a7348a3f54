import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { chatting } from "../support/context.ts";

const bytes = (count) =>
  Buffer.concat(Array.from({ length: count / 32 }, (_, n) => createHash("sha256").update(`${n}`).digest()));
const many = (make) =>
  Array.from({ length: 100 }, (_, n) => make(n, bytes(3200).toString("hex", n * 32, n * 32 + 16))).join("\n");
const said = (sentence) => `${sentence} `.repeat(50);

const TEXTS = {
  English: said("Your order was packed this morning, and the courier should deliver it before the weekend."),
  hex: bytes(3200).toString("hex"),
  base64: bytes(3200).toString("base64"),
  "JSON with UUIDs": many((n, hex) =>
    JSON.stringify({ id: hex.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-"), n }),
  ),
  numbers: many((n) => `${n} ${(n * 37) % 100} ${n / 8} 2027-01-04`),
  emoji: said("🎉👍 🚀🦄"),
  Thai: said("พัสดุของคุณถูกจัดส่งแล้วเมื่อเช้านี้ และจะถึงภายในวันศุกร์"),
  Hindi: said("आपका पार्सल आज सुबह भेज दिया गया है और शुक्रवार तक पहुँच जाएगा।"),
  Tamil: said("உங்கள் பொதி இன்று காலை அனுப்பப்பட்டது, வெள்ளிக்கிழமைக்குள் வந்து சேரும்."),
  Arabic: said("تم شحن طلبك صباح اليوم ومن المتوقع أن يصل قبل يوم الجمعة."),
  Hebrew: said("החבילה שלך נשלחה הבוקר והיא צפויה להגיע עד יום שישי."),
  Amharic: said("ጥቅልዎ ዛሬ ጠዋት ተልኳል፤ እስከ አርብ ድረስ ይደርሳል።"),
  Ukrainian: said("Вашу посилку відправлено сьогодні вранці, і вона надійде до п'ятниці."),
  Finnish: said("Pakettisi lähetettiin tänä aamuna, ja sen pitäisi olla perillä perjantaihin mennessä."),
  Swahili: said("Kifurushi chako kimetumwa leo asubuhi na kinatarajiwa kufika kabla ya Ijumaa."),
  Turkish: said("Siparişiniz bu sabah kargoya verildi ve cuma gününe kadar teslim edilecek."),
  Vietnamese: said("Đơn hàng của bạn đã được gửi sáng nay và sẽ đến trước thứ Sáu."),
  Chinese: said("您的包裹已于今天上午发出，预计周五之前送达。"),
};

// Each count is that of the o200k_base tokenizer.
test.each([
  ["English", 851],
  ["hex", 3623],
  ["base64", 2892],
  ["JSON with UUIDs", 3036],
  ["numbers", 1473],
  ["emoji", 401],
  ["Thai", 1151],
  ["Hindi", 802],
  ["Tamil", 952],
  ["Arabic", 751],
  ["Hebrew", 902],
  ["Amharic", 3300],
  ["Ukrainian", 1351],
  ["Finnish", 1251],
  ["Swahili", 1301],
  ["Turkish", 1001],
  ["Vietnamese", 901],
  ["Chinese", 999],
])("the estimate for %s is at most 15 percent too low, and not far too high", async (name, tokens) => {
  const under = async (contextBudget) => (await chatting(["Noted."], { contextBudget, tools: [] })).say(TEXTS[name]);
  expect((await under(Math.floor(tokens * 0.85))).error?.code).toBe("CONTEXT_BUDGET_EXCEEDED");
  expect((await under(Math.ceil(tokens * 1.6))).output).toBe("Noted.");
});

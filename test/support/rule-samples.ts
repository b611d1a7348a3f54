import { rules } from "troupe";

// Put together here, so that no scanner takes this file for a leak.
const key = (prefix: string, length: number) => prefix + "a1B2".repeat(20).slice(0, length);
const pem = (edge: string) => `-----${edge} RSA ${"PRIVATE"} KEY-----`;

/** For each built-in rule that streams: what it must find, and what it must leave. */
export const samples = [
  {
    name: "email",
    rule: rules.email(),
    found: ["ada@example.com", "o'neil+tag@mail.example.co.uk", "zoë@bücher.example"],
    left: ["@ada", "ada@localhost", "react@18.2.0"],
  },
  {
    name: "phone",
    rule: rules.phone({ countries: ["US", "GB"] }),
    found: [
      "+1 202 555 0143",
      "(202) 555-0143",
      "1-202-555-0143",
      "+44 (0)20 7946 0958",
      "020 7946 0958",
      "４１５－５５５－０１４２",
      "415\u200b-555-0142 x12",
    ],
    left: ["2026-01-02", "000-456-7890", "1,299.00", "+1 202 555"],
  },
  {
    name: "card",
    rule: rules.card(),
    found: ["4111 1111 1111 1111", "5555-5555-5555-4444", "378282246310005"],
    left: ["4111 1111 1111 1112", "0.4111111111111111", "411111111111111100000"],
  },
  {
    name: "iban",
    rule: rules.iban(),
    found: ["DE89 3704 0044 0532 0130 00", "GB82WEST12345698765432", "be68 5390 0754 7034"],
    left: ["DE88 3704 0044 0532 0130 00", "ZZ89370400440532013000"],
  },
  {
    name: "ip",
    rule: rules.ip(),
    found: ["192.0.2.17", "2001:db8::1", "::ffff:192.0.2.1", "2001:0db8:0000:0000:0000:ff00:0042:8329"],
    left: ["192.0.2.256", "1.2.3.4.5", "12:30:45", "std::vector", "a::b"],
  },
  {
    name: "secrets",
    rule: rules.secrets(),
    found: [
      key("sk-proj-", 48),
      key("ghp_", 36),
      key("AKIA", 16).toUpperCase(),
      `${key("eyJ", 12)}.${key("eyJ", 12)}.${key("", 20)}`,
      `${pem("BEGIN")}\n${key("", 64)}\n${pem("END")}`,
    ],
    left: ["task-force-on-the-long-hyphenated-names", "sk-short", "https://example.com:8080/a@b"],
  },
  {
    name: "words",
    rule: rules.words(["blue", "blue heron", "c++", "café"]),
    found: ["BLUE", "Blue\n Heron", "c++", "cafe\u0301"],
    left: ["blues", "ccc", "cafés"],
  },
];

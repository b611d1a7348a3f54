import { scriptedModel } from "troupe/testing";

/**
 * A model for memory's jobs. A message, result or answer marks what each job is to find, as in `memory<Likes tea>` or
 * `profile<city=Oslo>`. `judge` changes the verdict on a candidate, and `before` can hold a job or fail it.
 */
export function clerk({ judge = () => ({}), before = () => {} } = {}) {
  return scriptedModel(async ({ messages }) => {
    const [, job] = /^Memory job: (\w+)/.exec(messages[0].content);
    const { message, results = [], answer, candidates, known } = JSON.parse(messages[1].content);
    await before(job);
    const usage = { inputTokens: 10, outputTokens: 1 };
    if (job === "evaluation") {
      const good = { reusable: true, relevant: true, risky: false };
      const verdicts = candidates.map((each) => ({ candidate: each.candidate, ...good, ...judge(each, known) }));
      return { text: JSON.stringify({ verdicts }), usage };
    }
    const read = [message, ...results.map(({ result }) => result), answer].join("\n");
    const found = [...read.matchAll(new RegExp(`${job}<(?:(\\w+)=)?(.*?)>`, "g"))];
    return { text: JSON.stringify({ found: found.map(([, field, text]) => ({ field, text })) }), usage };
  });
}

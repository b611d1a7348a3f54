import type { Log } from "../../../actors/index.ts";
import { TroupeError } from "../../../machines/error.ts";
import type { Tool } from "../../tools/tool.ts";
import type { ToolScreen } from "../../tools/toolbox.ts";
import type { Policies, Policy } from "./policy.ts";
import type { RuleContext } from "./rule.ts";

/** The verdicts of an agent's tool policies on definitions. A definition that has had none is not admitted. */
export class Screen implements ToolScreen {
  readonly #readsCalls: boolean;
  readonly #policies: readonly Policy[];
  readonly #what: string;
  /** By a definition's text, since a server's tools are new objects whenever one of them changes. */
  readonly #verdicts = new Map<string, "passed" | Policy>();

  constructor({ definition, call, result }: Policies, what: string) {
    this.#policies = definition;
    this.#readsCalls = call.length + result.length > 0;
    this.#what = what;
  }

  checkDefined({ name, spec }: Tool): void {
    if (!spec.provider?.runsIt || !this.#readsCalls) return;
    const fault = `its tool policies cannot read the calls and results of "${name}", which a provider runs`;
    throw new TroupeError("INVALID_DEFINITION", `${this.#what}: ${fault}. Give that tool to a sub-agent.`);
  }

  admits({ spec }: Tool): boolean {
    return this.#policies.length === 0 || this.#verdicts.get(JSON.stringify(spec)) === "passed";
  }

  /** Gives whether each tool now has a verdict. One on which a rule throws has none, and is read again next time. */
  async read(tools: Iterable<Tool>, signal: AbortSignal, log: Log): Promise<boolean> {
    let isComplete = true;
    for (const { name, spec } of tools) {
      const key = JSON.stringify(spec);
      if (this.#verdicts.has(key)) continue;
      const verdict = await this.#verdictOn([name, spec.description, spec.inputSchema], signal).catch(() => undefined);
      if (verdict) this.#verdicts.set(key, verdict);
      else isComplete = false;
      if (verdict !== "passed")
        log.warn({ tool: name, policy: verdict?.name }, `tool left out: ${verdict ? "blocked" : "a rule threw"}`);
    }
    return isComplete;
  }

  /** A server's tool is only left out, but to list a blocked one in code is a mistake. */
  checkListed(tools: Iterable<Tool>): void {
    for (const { name, spec } of tools) {
      const verdict = this.#verdicts.get(JSON.stringify(spec));
      if (typeof verdict !== "object") continue;
      throw new TroupeError(
        "INVALID_DEFINITION",
        `${this.#what}: policy "${verdict.name}" blocks the definition of tool "${name}". ` +
          'Remove the tool, or give the policy on: ["call", "result"].',
      );
    }
  }

  async #verdictOn(
    [name, description, schema]: [string, string, object],
    signal: AbortSignal,
  ): Promise<"passed" | Policy> {
    const texts = new Set([name, description]);
    // Not JSON Schema's own words, such as "type" and "required", nor its limits.
    JSON.stringify(schema, (key, value) => {
      if (key === "properties" && typeof value === "object") for (const field in value) texts.add(field);
      if (typeof value === "string" && !SCHEMA_WORDS.has(key)) texts.add(value);
      return value;
    });
    const context: RuleContext = { signal, ask: () => Promise.reject(new Error("There is no run to ask within.")) };
    for (const policy of this.#policies) {
      for (const text of texts) if ((await policy.rule.find(text, context)).length > 0) return policy;
    }
    return "passed";
  }
}

const SCHEMA_WORDS: ReadonlySet<string> = new Set(["$schema", "$ref", "type", "format", "pattern"]);

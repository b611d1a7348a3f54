import type { Cron } from "croner";
import { z } from "zod";
import type { Supervisor } from "../../../actors/index.ts";
import { isTroupeError, messageOf, TroupeError } from "../../../machines/error.ts";
import { codec } from "../../base/codec.ts";
import type { Runnable } from "../../base/runnable.ts";
import * as shapes from "../../base/shapes.ts";
import { validate } from "../../base/validate.ts";

export interface ScheduleOptions {
  /** A tick's run has the id `NAME@` and the tick in ISO form. */
  readonly name: string;
  /** Five fields, or six with the seconds first. */
  readonly cron: string;
  /** An IANA name. UTC by default, so that all processes agree. */
  readonly timezone?: string;
  /** One of the runtime's agents, or its name. */
  readonly agent: Runnable | string;
  /** A value, or a function of the tick's time, which may be called more than once for a tick. */
  readonly input: ((tick: Date) => unknown) | NonNullable<unknown> | null;
  /** The tenant whose runs they are. */
  readonly tenantId?: string;
  /** After downtime: fire the latest tick that was missed (the default), or none. */
  readonly missed?: "latest" | "skip";
}

export interface ScheduleInfo {
  readonly name: string;
  /** In ISO form. */
  readonly nextAt: string;
}

const TICK_ID = /^[\w-]+@\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.000Z$/;

/** Whether a schedule, in any process and at any time, could give its run this id. */
export function isTickId(id: string): boolean {
  return TICK_ID.test(id);
}

/** A schedule that has been checked, and the times of its ticks. */
export class Schedule {
  readonly name: string;
  readonly agent: string;
  /** Absent for an agent that was given by name: its first version takes the runs. */
  readonly version: string | null | undefined;
  readonly tenantId: string | undefined;
  readonly missed: "latest" | "skip";
  /** Two schedules with the same times have the same ticks. */
  readonly times: string;
  readonly #input: unknown;
  readonly #cron: Cron;

  private constructor({ name, agent, input, tenantId, missed = "latest" }: ScheduleOptions, times: string, cron: Cron) {
    this.name = name;
    this.agent = typeof agent === "string" ? agent : agent.name;
    this.version = typeof agent === "string" ? undefined : (agent.version ?? null);
    this.#input = input;
    this.tenantId = tenantId;
    this.missed = missed;
    this.times = times;
    this.#cron = cron;
  }

  static async allOf(given: readonly ScheduleOptions[]): Promise<Schedule[]> {
    validate(schedulesSchema(), given, "INVALID_OPTION", "schedules");
    const { Cron } = await import("croner");
    return given.map((options, index) => {
      const { name, cron: line, timezone = "UTC" } = options;
      if (given.findIndex((other) => other.name === name) < index)
        throw new TroupeError("INVALID_OPTION", `Two schedules are named "${name}". Give each its own name.`);
      try {
        const fields = line.trim().split(/\s+/);
        // The library would also take a date, or a seventh field for the year, and such a schedule would run out.
        if (fields.length < 5 || fields.length > 6 || line.includes(":"))
          throw new Error("it needs five fields, or six with the seconds first");
        const cron = new Cron(fields.join(" "), { timezone });
        if (!cron.nextRun()) throw new Error("no date matches it");
        return new Schedule(options, [...fields, timezone].join(" "), cron);
      } catch (cause) {
        const message = `Schedule "${name}" cannot use the cron line "${line}": ${messageOf(cause)}. Write one such as "30 2 * * *".`;
        throw new TroupeError("INVALID_OPTION", message, { cause });
      }
    });
  }

  /** Throws now what would otherwise fail every tick. */
  check(supervisor: Supervisor): void {
    const { name, agent, version } = this;
    try {
      const program = supervisor.executor.isRemote(agent) ? undefined : supervisor.programs.forNewRun(agent, version);
      if (typeof this.#input === "function") return;
      codec.encode(this.#input, "Its input");
      const refusal = program?.accept(this.#input)?.refusal;
      if (refusal) throw new TroupeError("INVALID_OPTION", refusal.message);
    } catch (cause) {
      const code = isTroupeError(cause) ? cause.code : "INVALID_OPTION";
      throw new TroupeError(code, `Schedule "${name}" cannot start its runs. ${messageOf(cause)}`, { cause });
    }
  }

  async inputFor(tick: number): Promise<unknown> {
    const given = this.#input;
    const input = typeof given === "function" ? await given(new Date(tick)) : given;
    codec.encode(input, "Its input");
    return input;
  }

  idOf(tick: number): string {
    return `${this.name}@${new Date(tick).toISOString()}`;
  }

  tickAfter(time: number): number {
    return (this.#cron.nextRun(new Date(time)) as Date).getTime();
  }

  /** The last tick up to `until`, given one that is. It halves the span, since a year may hold millions. */
  latestTick(known: number, until: number): number {
    let latest = known;
    for (let end = until; this.tickAfter(latest) <= until; ) {
      const middle = Math.floor((latest + end) / 2);
      const next = this.tickAfter(middle);
      if (next <= until) latest = next;
      else end = middle;
    }
    return latest;
  }
}

function schedulesSchema(): z.ZodType {
  return z.array(
    z.strictObject({
      name: shapes.name,
      cron: z.string(),
      timezone: z.string().refine(isTimeZone, 'must be an IANA time zone, such as "Europe/Berlin"').optional(),
      agent: z.union([z.string(), shapes.runnable], "must be an agent or its name"),
      input: z.unknown().refine((input) => input !== undefined, "is required"),
      tenantId: shapes.identifier.optional(),
      missed: z.enum(["latest", "skip"]).optional(),
    }),
  );
}

function isTimeZone(timeZone: string): boolean {
  try {
    new Intl.DateTimeFormat("en", { timeZone });
    return true;
  } catch {
    return false;
  }
}

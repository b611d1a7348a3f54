import type { Supervisor } from "../../../actors/index.ts";
import { messageOf } from "../../../machines/error.ts";
import type { Settings } from "../../base/settings.ts";

/** Where every copy of @opentelemetry/api keeps what has been registered. Looking there loads nothing. */
const REGISTRY = Symbol.for("opentelemetry.js.api.1");

/** Reports a runtime's work to OpenTelemetry if an SDK is registered, and then gives the way to stop. */
export async function observe(supervisor: Supervisor, settings: Settings): Promise<(() => void) | undefined> {
  const registered = (globalThis as { [REGISTRY]?: { trace?: unknown; metrics?: unknown } })[REGISTRY];
  if (!settings.telemetry || !(registered?.trace || registered?.metrics)) return undefined;
  try {
    const { Telemetry } = await import("./telemetry.ts");
    const telemetry = new Telemetry(supervisor, settings);
    supervisor.bus.observer = telemetry;
    return () => telemetry.close();
  } catch (error) {
    supervisor.log.warn({ error: messageOf(error) }, "nothing is traced: check that @opentelemetry/api is installed");
    return undefined;
  }
}

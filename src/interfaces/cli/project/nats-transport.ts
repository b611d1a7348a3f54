import type { Runnable } from "../../../base/runnable.ts";
import { isRemote, register } from "../../../runtime/registry.ts";
import type { RuntimeOptions } from "../../../runtime/runtime.ts";
import type { NatsOptions } from "../../../stores/nats/connect.ts";
import { natsTransport } from "../../nats/index.ts";

/** A command that is not `serving` takes no remote calls, and has a transport only to reach its remote agents. */
export function transportFor(
  options: NatsOptions,
  agents: readonly Runnable[],
  serving: { readonly scopes: readonly string[] | undefined } | undefined,
): RuntimeOptions["transport"] {
  const transport = natsTransport({ ...options, ...serving });
  if (serving) return transport;
  if (![...register(agents).values()].some(isRemote)) return undefined;
  return { connect: async (...args) => Object.assign(await transport.connect(...args), { async serve() {} }) };
}

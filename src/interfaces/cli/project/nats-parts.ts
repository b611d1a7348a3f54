import type { Runnable } from "../../../base/runnable.ts";
import { register } from "../../../runtime/registry.ts";
import type { RuntimeOptions } from "../../../runtime/runtime.ts";
import type { NatsOptions } from "../../../stores/nats/connect.ts";
import { natsStore, natsTransport } from "../../nats/index.ts";

/** A command that ends with its run reaches remote agents, but serves nobody. */
export function natsParts(
  options: NatsOptions,
  agents: readonly Runnable[],
  serving: { readonly scopes: readonly string[] | undefined } | undefined,
): Pick<RuntimeOptions, "store" | "transport"> {
  const store = natsStore(options);
  const transport = natsTransport({ ...options, ...serving });
  if (serving) return { store, transport };
  if (![...register(agents).values()].some(({ kind }) => kind === "remote")) return { store };
  return {
    store,
    transport: { connect: async (...args) => Object.assign(await transport.connect(...args), { async serve() {} }) },
  };
}

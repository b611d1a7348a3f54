import type { NatsOptions } from "../nats/connect.ts";
import { natsStore, natsTransport } from "../nats/index.ts";
import { register } from "../registry.ts";
import type { Runnable } from "../runnable.ts";
import type { RuntimeOptions } from "../runtime.ts";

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

import type { RunState } from "../../actors/state/run-state.ts";
import type { ModelRequest } from "../models/model.ts";
import { mapMessages } from "./texts.ts";
import type { Vault } from "./vault.ts";

const vaults = new WeakMap<RunState, Vault>();

/** From now on, no request that is made for this run has a value of the vault in it. */
export function maskRequestsOf(run: RunState, vault: Vault): void {
  vaults.set(run, vault);
}

/** The last line: instructions, a summary or an earlier turn may have a value that was anonymized only later. */
export function maskedRequest(run: RunState, request: ModelRequest): ModelRequest {
  const vault = vaults.get(run);
  return !vault || vault.isEmpty ? request : { ...request, messages: mapMessages(request.messages, vault.maskText) };
}

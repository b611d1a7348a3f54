import { createRuntime } from "../../../runtime/runtime.ts";
import { memoryStore } from "../../../stores/memory.ts";
import { serve } from "../../server/serve.ts";
import { EXIT } from "../exit.ts";
import { stopSignal } from "../interrupt.ts";
import { announceStudio } from "../studio-link.ts";
import { note } from "../terminal.ts";
import { playScene, SCENE_AGENTS, SCENE_MODELS } from "./scene.ts";

/** Serves the scene until a signal comes. Its runs are in memory, so nothing is left behind. */
export async function showScene(): Promise<number> {
  const stopped = stopSignal();
  const runtime = await createRuntime({ agents: SCENE_AGENTS, models: SCENE_MODELS, store: memoryStore() });
  await playScene(runtime);
  const server = await serve(runtime);
  note("A small shop's morning, with scripted models. Three of its runs wait for you in the inbox.");
  announceStudio(server);
  await stopped;
  await server.close();
  await runtime.close({ drainMs: 0 });
  return EXIT.succeeded;
}

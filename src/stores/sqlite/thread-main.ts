// The thread that writes to a SQLite store. Its first message says that it is ready, and each later one how a write went.
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import Driver from "better-sqlite3";
import { makeDurable, reopenDatabase, whenFree } from "./database.ts";
import { ExitGuard } from "./exit-guard.ts";
import type { ThreadData } from "./thread.ts";
import { applyWrite, prepareWrites, type Write } from "./writes.ts";

const port = parentPort as MessagePort;
const { file, guard: shared } = workerData as ThreadData;
const guard = new ExitGuard(shared);
const db = guard.around(() => reopenDatabase(Driver, file));
await whenFree(() => guard.around(() => makeDurable(db)));
const writes = await whenFree(() => guard.around(() => prepareWrites(db)));
port.on("message", (write: Write) => port.postMessage(guard.around(() => applyWrite(writes, write))));
port.postMessage("ready");

import { agent, createRuntime, sqliteStore } from "troupe";
import { scriptedModel } from "troupe/testing";

const desk = agent({ name: "desk", model: scriptedModel(["It has shipped."]) });
const store = sqliteStore(".troupe/shop.db");

const front = await createRuntime({ agents: [desk], store, workers: 0 }); // only stores runs
const { id } = await front.spawn(desk, "Where is order 7?");
await front.close();

const worker = await createRuntime({ agents: [desk], store }); // finds the run by itself
console.log((await worker.wait(id)).output); // It has shipped.
await worker.close();

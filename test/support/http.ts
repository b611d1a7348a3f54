import { createParser } from "eventsource-parser";
import { serve } from "troupe/server";
import { onTestFinished } from "vitest";
import { start } from "./world.ts";

const USERS = {
  ann: { userId: "ann", scopes: ["orders"] },
  bob: { userId: "bob" },
  boss: { userId: "boss", scopes: ["runs:approve"] },
};

/** A server on loopback. A user's token is their name. */
export async function served(agents, options = {}, settings = {}) {
  const runtime = await start({ agents, ...settings });
  const authenticate = (request) => USERS[request.headers.get("authorization")?.slice("Bearer ".length)];
  const server = await serve(runtime, { authenticate, ...options });
  onTestFinished(() => server.close());

  function as(token) {
    const send = (path, init = {}) =>
      fetch(server.url + path, { ...init, headers: { authorization: `Bearer ${token}`, ...init.headers } });
    const read = async (response) => ({ status: response.status, body: await response.json() });
    const post = (path, body = {}) => send(path, { method: "POST", body: JSON.stringify(body) }).then(read);
    return {
      send,
      post,
      get: (path, headers = {}) => send(path, { headers }).then(read),
      run: (body = {}) => post("/v1/runs", { agent: agents[0].name, input: "Hi", ...body }),
      events: (id, headers = {}) => send(`/v1/runs/${id}/events`, { headers }).then(eventsOf),
    };
  }
  return { runtime, server, operator: as(server.token), ann: as("ann"), bob: as("bob"), boss: as("boss"), as };
}

export async function eventsOf(response) {
  const events = [];
  createParser({ onEvent: ({ data }) => events.push(JSON.parse(data)) }).feed(await response.text());
  return events;
}

export const refusal = (status, code) => ({ status, body: { error: { code } } });

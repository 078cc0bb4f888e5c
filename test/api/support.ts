import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Ajv } from "ajv";
import { expect, onTestFinished } from "vitest";
import { cli, root, scratch } from "../support/machine.ts";

export const schema = JSON.parse(readFileSync(join(root, "protocol.schema.json"), "utf8"));
const ajv = new Ajv({ strict: false }).addSchema(schema, "protocol");

/** What is wrong with a part of a message, by the published schema and a validator that we did not write. */
function problems(group: string, method: string, part: string, value: unknown): string[] {
  const validate = ajv.getSchema(`protocol#/properties/${group}/properties/${method}/properties/${part}`);
  return validate(value) ? [] : [`${method} ${part}: ${ajv.errorsText(validate.errors)}`];
}

/** Starts `cellhost serve`, with a client that shares no code with it. `answers` serves its requests, by method. */
export function startServer(answers = {}, place = scratch()) {
  const { folder, workspace, stateDir } = place;
  const env = { PATH: process.env.PATH, HOME: folder };
  const child = spawn(process.execPath, [cli, "serve", "--state-dir", stateDir], { cwd: workspace, env });
  const exited = once(child, "close");
  const [asked, serving, faults, unclaimed] = [new Map(), new Map(), [], []];
  let lastId = 0;
  child.stdin.on("error", () => {});
  const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);

  async function serve({ id, method, params }) {
    faults.push(...problems("clientRequests", method, "params", params));
    serving.set(id, new AbortController());
    try {
      send({ id, result: await answers[method](params, serving.get(id).signal) });
    } catch ({ message, code }) {
      send({ id, error: { code: -32000, message, data: { code } } });
    }
  }

  createInterface({ input: child.stdout }).on("line", (line) => {
    const message = JSON.parse(line);
    const { id, method, params, result, error } = message;
    if (method === "cancel") return serving.get(params.id).abort();
    if (method && id !== undefined) return void serve(message);
    if (method) faults.push(...problems("notifications", method, "params", params));
    const request = asked.get(method ? params.request : id);
    if (!request) unclaimed.push(message);
    else if (method) request.onNotification?.(params, method);
    else if (error) request.reject(Object.assign(new Error(error.message), error.data, { name: "CellhostError" }));
    else {
      faults.push(...problems("requests", request.method, "result", result));
      request.resolve(result);
    }
  });

  function request(method: string, params = {}, { signal = undefined, onNotification = undefined } = {}) {
    const id = ++lastId;
    send({ id, method, params });
    const cancel = () => send({ method: "cancel", params: { id } });
    if (signal?.aborted) cancel();
    signal?.addEventListener("abort", cancel);
    // biome-ignore lint/suspicious/noExplicitAny: each method has its own.
    return new Promise<any>((resolve, reject) => asked.set(id, { method, resolve, reject, onNotification }));
  }

  onTestFinished(async () => {
    child.stdin.end();
    child.stdout.resume();
    await exited;
    expect(faults).toEqual([]);
  });
  return { ...place, child, exited, send, request, unclaimed };
}

/** A server with a runtime and one session, whose id `call` adds. */
export async function openServed({ answers = {}, init = {}, open = {}, place = undefined } = {}) {
  const server = startServer(answers, place);
  await server.request("initialize", { protocol: 1, ...init });
  const opened = await server.request("runtime.open", open);
  const call = (method: string, params = {}, how = {}) =>
    server.request(method, { session: opened.session, ...params }, how);
  const run = async (code: string, params = {}, how = {}) => (await call("session.run", { code, ...params }, how)).cell;
  return { ...server, opened, call, run };
}

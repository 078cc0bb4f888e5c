// The only way out of a sandbox whose network is a list of domains.
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import { type AddressInfo, BlockList, connect, isIP, type ListenOptions, type Socket } from "node:net";
import { networkInterfaces } from "node:os";
import { type Duplex, pipeline } from "node:stream";
import { messageOf } from "../core/errors.ts";
import { type Domain, hostOf, isListed, parseDomain } from "./domains.ts";

const MAX_CONNECTIONS = 256;
const PRIVATE_RANGES = [
  ...["0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24"],
  ...["192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3", "::/96", "64:ff9b:1::/48", "fc00::/7", "fe80::/9", "ff00::/8"],
];

class Refusal extends Error {}

/** `entries` is read at each connection, so what its owner adds to it holds at once. */
export async function startProxy(entries: string[], address: ListenOptions) {
  const domains = () => entries.map(parseDomain);
  const clients = new Set<Socket>();
  const server = createServer({ requestTimeout: 0 }, (incoming, response) => {
    forward(domains(), incoming, response).catch(() => response.destroy());
  });
  server.maxConnections = MAX_CONNECTIONS;
  server.on("connect", (incoming, client, head) =>
    tunnel(domains(), incoming, client, head).catch(() => client.destroy()),
  );
  server.on("connection", (client) => {
    clients.add(client.unref());
    client.on("close", () => clients.delete(client)).on("error", () => client.destroy());
  });
  await once(server.listen(address).unref(), "listening");
  server.on("error", () => {}); // It could not accept a connection, as when the host is out of descriptors.
  const close = () => {
    server.close();
    for (const client of clients) client.destroy();
  };
  return { port: (server.address() as AddressInfo).port, close };
}

export function proxyEnvironment(port: number): Record<string, string> {
  const url = `http://127.0.0.1:${port}`;
  return { HTTP_PROXY: url, HTTPS_PROXY: url, http_proxy: url, https_proxy: url, NODE_USE_ENV_PROXY: "1" };
}

/** Whether the address belongs to this machine or to a network that the internet cannot reach. */
export function isPrivate(address: string): boolean {
  const familyOf = (each: string) => (isIP(each) === 6 ? "ipv6" : "ipv4");
  const list = new BlockList();
  for (const [network = "", bits] of PRIVATE_RANGES.map((range) => range.split("/"))) {
    list.addSubnet(network, Number(bits), familyOf(network));
  }
  for (const own of Object.values(networkInterfaces()).flat()) {
    if (own) list.addAddress(own.address, familyOf(own.address));
  }
  return list.check(address, familyOf(address));
}

async function forward(domains: Domain[], incoming: IncomingMessage, response: ServerResponse): Promise<void> {
  try {
    const url = new URL(incoming.url ?? "");
    if (url.protocol !== "http:") throw new Refusal(`Use CONNECT for ${url.protocol} addresses.`);
    const upstream = await dial(domains, url);
    if (response.destroyed) return void upstream.destroy();
    response.on("close", () => upstream.destroy());
    const { "proxy-connection": _, "proxy-authorization": __, ...headers } = incoming.headers;
    const outgoing = request(url, {
      method: incoming.method,
      // The Host header could otherwise pick another site on the same server.
      headers: { ...headers, host: url.host },
      createConnection: () => upstream,
    });
    incoming.pipe(outgoing.on("error", () => upstream.destroy()));
    const [answer] = (await once(outgoing, "response")) as [IncomingMessage];
    pipeline(answer, response.writeHead(answer.statusCode ?? 502, answer.rawHeaders), () => {});
  } catch (error) {
    response.writeHead(...statusOf(error)).end(`${messageOf(error)}\n`);
  }
}

async function tunnel(domains: Domain[], incoming: IncomingMessage, client: Duplex, head: Buffer): Promise<void> {
  try {
    const upstream = await dial(domains, new URL(`http://${incoming.url}`));
    client.write("HTTP/1.1 200 Connection established\r\n\r\n");
    upstream.write(head);
    pipeline(client, upstream, () => {});
    pipeline(upstream, client, () => {});
  } catch (error) {
    client.end(`HTTP/1.1 ${statusOf(error).join(" ")}\r\nConnection: close\r\n\r\n${messageOf(error)}\n`);
  }
}

/** Connects to the very address that was checked, so a name cannot change its answer in between. */
async function dial(domains: Domain[], url: URL): Promise<Socket> {
  const [host, port] = [hostOf(url), Number(url.port || 80)];
  if (!isListed(domains, host, port)) throw new Refusal(`${host}:${port} is not listed in sandbox.network.`);
  const found = await lookup(host, { all: true });
  const allowed = found.filter(
    ({ address }) => host === "localhost" || isIP(host) || !isPrivate(address) || isListed(domains, address, port),
  );
  if (allowed.length === 0) {
    throw new Refusal(`${host} leads to a private address. List that address too in sandbox.network.`);
  }
  const socket = connect({
    host,
    port,
    allowHalfOpen: true,
    autoSelectFamily: true,
    lookup: (_host, _options, done) => done(null, allowed),
  });
  await once(
    socket.on("error", () => socket.destroy()),
    "connect",
  );
  return socket;
}

/** Most clients show only the status line of a refused tunnel, so the reason goes there. */
function statusOf(error: unknown): [number, string] {
  return error instanceof Refusal ? [403, error.message] : [502, "Bad Gateway"];
}

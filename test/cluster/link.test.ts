import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { Bus } from "../../src/cluster/wire/bus.ts";
import { Link } from "../../src/cluster/wire/link.ts";
import { ObjectStore } from "../../src/cluster/wire/object-store.ts";
import { newToken, transferBucketOf } from "../../src/cluster/wire/subjects.ts";
import { needsNats, startNats } from "../support/nats.ts";
import { until } from "./support.ts";

needsNats();

const node = { kind: "worker", name: "one" } as const;

/** Two connections that drop the frames which `drops` picks. */
async function lossyPair() {
  const { url } = await startNats("max_payload: 4096");
  const network = { drops: (_side: string) => false };
  async function connect(side: "caller" | "node") {
    const bus = await Bus.connect({ servers: url }, "caller");
    onTestFinished(() => bus.close());
    const publish = bus.publish.bind(bus);
    bus.publish = (...frame) => void (network.drops(side) || publish(...frame));
    await new ObjectStore(bus, transferBucketOf(node)).create("transfers");
    return (id: string, leaseMs: number) => {
      const link = new Link(bus, { id, node, side, leaseMs });
      const heard: string[] = [];
      link.onMessage = (text) => heard.push(text);
      const stir = () => [...bus.onReconnect].map((listener) => listener());
      return { link, heard, stir };
    };
  }
  const [caller, worker] = [await connect("caller"), await connect("node")];
  function open(leaseMs: number, id = newToken()) {
    const far = worker(id, leaseMs); // A lease runs from when the node took the link up.
    return [caller(id, leaseMs), far];
  }
  return { network, open };
}

test("whichever frames are dropped, each message arrives once and in order, large ones too", async () => {
  const { network, open } = await lossyPair();
  const text = fc
    .tuple(fc.string({ unit: "binary" }), fc.constantFrom(1, 1, 1, 900))
    .map(([part, times]) => part.repeat(times));
  const messages = fc.array(text, { maxLength: 12 });
  await fc.assert(
    fc.asyncProperty(
      messages,
      messages,
      fc.array(fc.boolean(), { maxLength: 60, size: "max" }),
      async (out, back, drops) => {
        const fates = [...drops];
        network.drops = () => fates.pop() ?? false;
        const [caller, worker] = open(60_000);
        for (const message of out) caller.link.send(message);
        for (const message of back) worker.link.send(message);
        await until(() => {
          worker.stir();
          expect(caller.link.backlogBytes + worker.link.backlogBytes).toBe(0);
          expect([worker.heard, caller.heard]).toEqual([out, back]);
        });
        for (const { link } of [caller, worker]) link.end("done");
      },
    ),
    { seed: 9, numRuns: 25 },
  );
});

test.each(["caller", "node"])("when the %s cannot be heard, the node gives up first", async (mute) => {
  const { network, open } = await lossyPair();
  const [caller, worker] = open(1000);
  const order: string[] = [];
  network.drops = (side) => side === mute;
  await Promise.all([
    caller.link.ended.then(() => order.push("caller")),
    worker.link.ended.then(() => order.push("node")),
  ]);
  expect(order).toEqual(["node", "caller"]);
});

// Seeded programs over workspace modules and real libraries. Each cell is also valid in a plain ES module.

export const PACKAGES = ["zod", "decimal.js", "minisearch"];

export const FILES = {
  "tax.mjs": `import Decimal from "decimal.js"
    let rate = 0
    export const config = { dryRun: false, limits: { low: 1 }, tags: [] }, prices = new Map([["a", 1]])
    const memo = new Map()
    export function setRate(value) { rate = value }
    export const tax = (n) => { if (!memo.has(n)) memo.set(n, new Decimal(n).times(rate)); return memo.get(n) }
    export const makeCounter = (step) => { let n = 0; return { up: () => (n += step + rate), read: () => n } }
    export const look = () => [rate, config, prices, [...memo].map(String)]`,
  "ids.cjs": `let last = 0
    class Order { static made = 0; constructor(n) { this.id = ++last; this.n = n; Order.made++ } }
    const handlers = {}
    module.exports = { Order, next: () => ++last, on(name, handler) { handlers[name] = handler },
      look: () => [last, Order.made, Object.entries(handlers).map(([name, handler]) => [name, handler()])] }`,
  "kinds.ts": `export enum Kind { Open, Paid, Sent }
    export const counts: Record<number, number> = {}
    export let latest: Kind = Kind.Open
    export function mark(kind: Kind): void { counts[kind] = (counts[kind] ?? 0) + 1; latest = kind }
    export const isOwn = (it: unknown) => it === Kind`,
  "late.mjs": `import ids from "./ids.cjs"
    export const seen = []
    ids.on("late", () => seen.length)`,
  "vault.mjs": "export const safe = new (class { #n = 0; add(n) { return (this.#n += n) } })()",
  "settings.json": '{ "level": 1 }',
};

export const FIRST_CELL = `import { inspect } from "node:util"
import { z } from "zod"
import Decimal from "decimal.js"
import MiniSearch from "minisearch"
import * as taxes from "./tax.mjs"
import { config, prices } from "./tax.mjs"
import * as kinds from "./kinds.js"
import { Kind } from "./kinds.js"
import { safe } from "./vault.mjs"
const ids = require("./ids.cjs"), limits = config.limits, bytes = new Uint16Array(4), when = new Date(0), picks = new Set()
class Account { #n; constructor(n) { this.#n = n } add(n) { return (this.#n += n) } }
let rows = [{ n: 0 }], alias = rows, total = new Decimal(0), counters = [], ticket = ((n) => (by) => (n += by))(0)
let account = new Account(0), schema = z.number().max(0), index = new MiniSearch({ fields: ["text"] });`;

const STATEMENTS: ((n: number) => string)[] = [
  (n) => `rows.push({ n: ${n}, before: rows.at(-1) })`,
  (n) => `rows[${n} % rows.length].n = ${n}`,
  (n) => `rows = [...rows.filter((row) => row.n % 3 !== ${n % 3}), { n: ${n} }]`,
  () => "alias = rows.reverse()",
  (n) => `rows.push(new ids.Order(${n}))`,
  (n) => `picks.delete(${n % 4}) || picks.add(${n % 4})`,
  (n) => `bytes[${n % 4}] += ${n}; when.setTime(${n})`,
  (n) => `ticket(${n})`,
  (n) => `total = total.plus(taxes.tax(${n % 5}))`,
  (n) => `taxes.setRate(${n})`,
  () => "config.dryRun = !config.dryRun",
  (n) => `limits.low = ${n}`,
  (n) => `config.limits = { low: ${n} }`,
  (n) => `config.tags.push(rows[${n} % rows.length])`,
  (n) => `delete config.dryRun; config.k${n % 3} = ${n}`,
  (n) => `prices.delete("${"abc"[n % 3]}") || prices.set("${"abc"[n % 3]}", ${n})`,
  (n) => `counters.push(taxes.makeCounter(${n}))`,
  () => "for (const counter of counters) counter.up()",
  () => "ids.next()",
  (n) => `ids.on("h${n % 2}", () => rows.length + ${n})`,
  (n) => `kinds.mark(Kind.${["Open", "Paid", "Sent"][n % 3]})`,
  (n) => `require("./settings.json").level += ${n}`,
  (n) => `(await import("./late.mjs")).seen.push(${n})`,
  (n) => `process.env.STAGE = "${n}"`,
  (n) => `require("fs").appendFileSync("log.txt", "${n},")`,
  (n) => `account.add(${n})`,
  (n) => `safe.add(${n})`,
  (n) => `schema = z.number().max(${n})`,
  (n) => `index.add({ id: index.documentCount, text: "word${n % 2}" })`,
  (n) => `z.config({ jitless: ${n % 2 === 0} })`,
];

/** These must be right, whatever the notices say. */
export const ORDINARY = [
  "[rows, alias, rows === alias, rows.map((row) => row instanceof ids.Order)]",
  "[picks, bytes, when, ticket(0), String(total), counters.map((counter) => counter.read())]",
  "[taxes.look(), config === taxes.config, prices === taxes.prices, limits, limits === config.limits]",
  "[ids.look(), ids === require('./ids.cjs'), config.tags.map((tag) => rows.indexOf(tag))]",
  "[kinds.counts, kinds.latest, kinds.isOwn(Kind), require('./settings.json'), process.env.STAGE]",
  "require('fs').existsSync('log.txt') && require('fs').readFileSync('log.txt', 'utf8')",
];

/** These may differ if a notice has the name. `mend` makes one right again, given its right value. */
export const HIDDEN: { name: RegExp; look: string; mend(value: string): string }[] = [
  { name: /`account`/, look: "account.add(0)", mend: (n) => `let account = new Account(${n})` },
  { name: /`safe`/, look: "safe.add(0)", mend: (n) => `safe.add(${n} - safe.add(0))` },
  { name: /`schema`/, look: "schema.maxValue", mend: (n) => `let schema = z.number().max(${n})` },
  { name: /inside them:.* zod/, look: "z.config().jitless", mend: (on) => `z.config({ jitless: ${on} })` },
  {
    name: /`index`/,
    look: "[index.search('word0'), index.search('word1')].map((hits) => hits.map(({ id }) => id).sort((a, b) => a - b))",
    mend: (ids) => `let index = new MiniSearch({ fields: ["text"] })
      index.addAll(${ids}.flatMap((ids, n) => ids.map((id) => ({ id, text: "word" + n }))))`,
  },
];

/** An expression for the texts of all of the above. */
export const LOOK = `[${[...ORDINARY, ...HIDDEN.map(({ look }) => look)].map((code) => `() => ${code}`)}].map((look) => {
  try { return inspect(look(), { depth: null }) } catch (error) { return String(error) } })`;

/** Gives whole numbers below a bound. */
export function seeded(seed: number): (below: number) => number {
  let state = seed;
  return (below) => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return Math.floor((Math.imul(state ^ (state >>> 15), 0x2c1b3c6d) >>> 0) / (2 ** 32 / below));
  };
}

export function randomCell(random: (below: number) => number): string {
  const statement = () => `${STATEMENTS[random(STATEMENTS.length)]?.(random(100))};`;
  return Array.from({ length: 1 + random(8) }, statement).join("\n");
}

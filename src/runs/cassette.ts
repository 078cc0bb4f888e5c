import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { CellhostError, messageOf } from "../core/errors.ts";
import type { RunEvent } from "../core/events.ts";
import { isObject } from "../core/json.ts";
import { pinnedFolder } from "./layout.ts";
import { parseEvent, type StoredEvent } from "./parse.ts";
import { readRun } from "./read.ts";

/** All that a replay needs of a run. */
export interface Cassette {
  runId: string;
  events: RunEvent[];
  /** The files of the checkpoint that the run started from, by name, in base64. */
  checkpoint?: Record<string, string>;
}

const FORMAT = "cellhost-cassette";
/** Version 2 may have `cell.values` events, which a reader of version 1 would take for damage. */
const VERSION = 2;

/** The text of one portable file, with an event on each line so that it compares well under version control. */
export function exportCassette(stateDir: string, runId: string): string {
  const events = readRun(stateDir, runId).filter((event) => event.type !== "cell.output");
  const lines = events.map(({ runId: _, at, owner, ...entry }: StoredEvent) => `    ${JSON.stringify(entry)}`);
  const folder = pinnedFolder(stateDir, runId);
  const files = existsSync(folder)
    ? readdirSync(folder, { recursive: true, encoding: "utf8" }).filter(isCheckpointFile)
    : [];
  const checkpoint = Object.fromEntries(files.map((name) => [name, readFileSync(join(folder, name), "base64")]));
  const fields = [
    `"format": "${FORMAT}"`,
    `"version": ${VERSION}`,
    `"runId": "${runId}"`,
    `"events": [\n${lines.join(",\n")}\n  ]`,
    ...(files.length > 0 ? [`"checkpoint": ${JSON.stringify(checkpoint)}`] : []),
  ];
  return `{\n  ${fields.join(",\n  ")}\n}\n`;
}

export function readCassette(path: string): Cassette {
  const invalid = (why: string) =>
    new CellhostError("invalid_argument", `${path} ${why}. "cellhost runs export RUN --cassette" makes one.`);
  let file: unknown;
  try {
    file = JSON.parse(new TextDecoder().decode(readFileSync(path)));
  } catch (error) {
    throw invalid(`cannot be read as a cassette, which is JSON in UTF-8 (${messageOf(error)})`);
  }
  if (!isObject(file) || file.format !== FORMAT) throw invalid("is not a cassette");
  if (Number(file.version) > VERSION) {
    const message = `${path} has format ${file.version}, and this cellhost reads up to ${VERSION}. Upgrade cellhost.`;
    throw new CellhostError("unsupported_format", message);
  }

  const runId = String(file.runId);
  const events = (Array.isArray(file.events) ? file.events : []).map((entry, index) => {
    const event = isObject(entry) && parseEvent({ at: 0, ...entry }, runId);
    if (!event) throw invalid(`is a damaged cassette: event ${index + 1} is not valid`);
    return event;
  });
  if (events[0]?.type !== "run.started") throw invalid('is a damaged cassette: it does not begin with "run.started"');
  const { checkpoint } = file;
  if (checkpoint === undefined) return { runId, events };
  const isFile = ([name, data]: [string, unknown]) => isCheckpointFile(name) && typeof data === "string";
  if (!isObject(checkpoint) || !Object.entries(checkpoint).every(isFile)) {
    throw invalid("is a damaged cassette: its checkpoint is not valid");
  }
  return { runId, events, checkpoint: checkpoint as Record<string, string> };
}

export function unpackCheckpoint(checkpoint: Record<string, string>, folder: string): void {
  for (const [name, data] of Object.entries(checkpoint)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), data, "base64");
  }
}

function isCheckpointFile(name: string): boolean {
  return /^\w+\/\w+(\.json)?$/.test(name);
}

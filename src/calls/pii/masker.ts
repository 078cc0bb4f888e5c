import type { Masker } from "../../core/dispatch-parts.ts";
import { CellhostError, messageOf } from "../../core/errors.ts";
import type { Json } from "../../core/json.ts";
import type { PiiOptions } from "../../core/options.ts";
import { BYTES_TAG } from "../../core/tagged.ts";
import { workspaceKey } from "../../files/paths.ts";
import { matches } from "../policy.ts";
import type { Detector } from "./detectors.ts";
import { BEFORE_CHARS, type Find, finder, type Span } from "./find.ts";
import { rewriteJson } from "./json-text.ts";
import { maskingStream } from "./stream.ts";
import { labelFor, TOKEN } from "./token.ts";
import { Vault } from "./vault.ts";

export async function createMasker(setup: {
  options: true | PiiOptions;
  stateDir: string;
}): Promise<Masker & { vault: Vault }> {
  const { patterns = {}, tokensOnly = [] } = setup.options === true ? {} : setup.options;
  const custom = Object.entries(patterns).map(([name, pattern]) => customDetector(name, pattern));
  const { builtInDetectors } = await import("./detectors.ts");
  const vault = new Vault(setup.stateDir);
  const find = finder(
    builtInDetectors((text) => vault.holds(text)),
    custom,
  );
  return { ...maskerFor(vault, find, tokensOnly), vault };
}

/** `owner` is the key of the workspace whose values it masks. */
function maskerFor(vault: Vault, find: Find, tokensOnly: string[], owner?: string): Masker {
  function replace(text: string, spans: Span[]): string {
    let masked = "";
    let copied = 0;
    for (const { start, end, label } of spans) {
      masked += text.slice(copied, start) + vault.tokenFor(label, text.slice(start, end), owner);
      copied = end;
    }
    return masked + text.slice(copied);
  }

  function maskJson(json: string): string {
    const findUnder = (key: string, text: string) => find(text, `${key.slice(-BEFORE_CHARS)}: `);
    return rewriteJson(json, {
      string(text, key) {
        const spans = key === BYTES_TAG && !/[^A-Za-z0-9+/=]/.test(text) ? [] : findUnder(key, text);
        return spans.length > 0 ? replace(text, spans) : undefined;
      },
      number(literal, key) {
        const [span] = findUnder(key, literal);
        if (!span || span.end - span.start < literal.length) return undefined;
        return vault.tokenFor(span.label, String(Number(literal)) === literal ? Number(literal) : literal, owner);
      },
    });
  }

  function saved<T>(masked: T): T {
    vault.save();
    return masked;
  }

  function mask<T extends Json>(value: T): T {
    if (typeof value === "string") return saved(replace(value, find(value))) as T;
    return throughJson(value, (json) => saved(maskJson(json)));
  }

  return {
    mask,
    unmask: (value) => throughJson(value, (json) => unmaskJson(json, vault)),
    maskOutcome(outcome) {
      if (outcome.kind === "failed") return { ...outcome, message: mask(outcome.message) };
      const { value, encoding, warnings } = outcome;
      const masked = encoding === "json" && typeof value === "string" ? saved(maskJson(value)) : mask(value);
      return { ...outcome, value: masked, ...(warnings && { warnings: mask(warnings) }) };
    },
    tokensOnly: (tool) => tool.source === "model" || tokensOnly.some((pattern) => matches(pattern, tool)),
    within: (workspace) => maskerFor(vault, find, tokensOnly, workspaceKey(workspace)),
    stream: () => maskingStream(find, (text, spans) => saved(replace(text, spans))),
  };
}

function throughJson<T extends Json>(value: T, rewrite: (json: string) => string): T {
  const json = JSON.stringify(value);
  const rewritten = json && rewrite(json);
  return rewritten === json ? value : JSON.parse(rewritten);
}

function unmaskJson(json: string, vault: Vault): string {
  if (json.match(TOKEN)?.some((token) => vault.valueFor(token) === undefined)) vault.refresh();
  const wholeValueOrPart = new RegExp(`(?<!\\\\)"(${TOKEN.source})"(?!:)|${TOKEN.source}`, "g");
  return json.replace(wholeValueOrPart, (match, whole: string | undefined) => {
    const value = vault.valueFor(whole ?? match);
    if (value === undefined) return match;
    return whole ? JSON.stringify(value) : JSON.stringify(String(value)).slice(1, -1);
  });
}

function customDetector(name: string, pattern: string | RegExp): Detector {
  const label = labelFor(name);
  const invalid = (problem: string) => new CellhostError("invalid_option", `pii.patterns["${name}"] ${problem}`);
  if (!label) throw invalid('needs a name of up to 32 letters, digits and underscores, such as "employee_id".');
  try {
    const flags = typeof pattern === "string" ? "" : pattern.flags.replace(/[gy]/g, "");
    return { label, pattern: new RegExp(pattern, `${flags}g`) };
  } catch (error) {
    throw invalid(`does not compile. ${messageOf(error)}`);
  }
}

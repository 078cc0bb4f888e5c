// Writes python/cellhost/types.py from the protocol's schema: a class for each result, and a TypedDict for options.
import { writeFileSync } from "node:fs";

/** The requests whose optional params are keywords, and those params that the client spells out or sets itself. */
const OPTIONS = {
  "runtime.open": ["OpenOptions", "tools", "context"],
  "runtime.replay": ["ReplayOptions"],
  "session.run": ["RunOptions"],
  "session.resume": ["ResumeOptions"],
  "session.exec": ["ExecOptions", "input"],
  "session.undo": ["UndoOptions"],
  "session.redo": ["RedoOptions"],
  "session.restore": ["RestoreOptions"],
  "session.fork": ["ForkOptions"],
  ask: ["AskOptions", "schema"],
  "ask.resume": ["AskResumeOptions"],
};
const SET_BY_CLIENT = ["fromTool", "output", "events", "text"];
const RESULTS = `AgentEvent AskResult Cell ExecResult FileInfo Gate HistoryEntry Replay Restored RunEvent ServerHealth
  SessionInfo Undo Unfinished Variable Version`.split(/\s+/);
const PATHS = /^(workspace|stateDir|toolboxDir|python|cwd|envFile|paths|read|write)$/;
const FLOATS = /(^at|^ms|At|Ms|Usd)$/;

const snake = (name) => name.replace(/[A-Z]/g, (it) => `_${it.toLowerCase()}`).replace(/^(global|pass)$/, "$1_");
const pascal = (name) => name.replace(/(?:^|\.)(.)/g, (_, it) => it.toUpperCase());
const docstring = (text) => (text ? [`    ${JSON.stringify(text).replace(/^"|"$/g, '"""')}`] : []);
const literal = (values) => `Literal[${values.map((it) => JSON.stringify(it).replace(/^[tf]/, pascal)).join(", ")}]`;

export function writePythonTypes({ properties, definitions, version }, errorCodes) {
  const requests = properties.requests.properties;
  const [classes, aliases] = [new Map(), []];

  /** `name` is for a class that the rule needs. The `records` among them are noted, so that a field can make them. */
  function typeOf(rule, name, how) {
    const { isInput, key = "", records = [] } = how;
    if (rule.$ref) {
      const own = rule.$ref.split("/")[2];
      // Only some of a union's branches may be classes.
      return typeOf(definitions[own], isInput && definitions[own].anyOf ? `${own}Options` : own, how);
    }
    if (rule.anyOf)
      return [...new Set(rule.anyOf.map((each) => typeOf(each, branchName(each, name), how)))].join(" | ");
    if (rule.enum) return literal(rule.enum);
    if (Array.isArray(rule.type)) return rule.type.map((type) => typeOf({ type }, name, how)).join(" | ");
    if (rule.items) return `${isInput ? "Sequence" : "list"}[${typeOf(rule.items, name, how)}]`;
    if (rule.properties) {
      const own = isInput && !name.endsWith("Options") ? `${name}Options` : name;
      records.push(own);
      if (!classes.has(own)) define(own, rule, isInput);
      return own;
    }
    if (rule.type === "object") {
      const item = rule.additionalProperties;
      const isPlain = !item || (!isInput && item.properties);
      return `${isInput ? "Mapping" : "dict"}[str, ${isPlain ? "Any" : typeOf(item, name, { isInput })}]`;
    }
    if (rule.type === "string") return isInput && PATHS.test(key) ? "StrPath" : "str";
    if (rule.type === "number") return isInput || FLOATS.test(key) ? "float" : "int";
    return { integer: "int", boolean: "bool" }[rule.type] ?? "Any";
  }

  function define(name, { properties: fields, required = [] }, isInput) {
    classes.set(name, "");
    const kind = kindOf({ properties: fields });
    const lines = Object.entries(fields).flatMap(([key, rule]) => {
      const records = [];
      const type = typeOf(rule, name.replace(/Options$/, "") + pascal(key), { isInput, key, records });
      const hint = type === "Any" || (!isInput && required.includes(key)) ? type : `${type} | None`;
      const parts = [JSON.stringify(key), ...(key === "args" ? ["read=_arguments"] : records.map((it) => `"${it}"`))];
      return [
        `    ${snake(key)}: ${hint}${isInput ? "" : ` = field(${parts.join(", ")})`}`,
        ...docstring(rule.description),
      ];
    });
    const head = isInput ? [] : kind ? [`    _kind = ("${kind.key}", "${kind.value}")`] : [];
    classes.set(
      name,
      [`class ${name}(${isInput ? "TypedDict, total=False" : "Record"}):`, ...head, ...lines].join("\n"),
    );
  }

  const initialize = requests.initialize.properties;
  define("RuntimeOptions", initialize.params.properties.options, true);
  define("RuntimeInfo", initialize.result, false);
  for (const [method, [name, ...own]] of Object.entries(OPTIONS)) {
    const { properties: all, required = [] } = requests[method].properties.params;
    const left = [...required, ...own, ...SET_BY_CLIENT, ...(method === "ask" ? [] : ["encoding"])];
    define(name, { properties: Object.fromEntries(Object.entries(all).filter(([key]) => !left.includes(key))) }, true);
  }
  for (const name of [...RESULTS, "Approval", "ApprovalScope"]) {
    const type = typeOf({ $ref: `#/definitions/${name}` }, name, { isInput: name === "Approval" });
    if (type !== name) aliases.push(`${name} = ${type}`);
  }

  const head = `"""The options and results of the protocol. The build makes this file from src/api/protocol.ts."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from ._record import Record, field

PROTOCOL = ${version}

StrPath = str | os.PathLike[str]
Language = ${literal(definitions.OpenedSession.properties.language.enum)}
ErrorCode = ${literal(errorCodes)}


def _arguments(args: Any) -> Any:
    from ._wire import arguments_from

    return arguments_from(args)`;
  const body = [...classes.keys()].sort().map((name) => classes.get(name));
  writeFileSync("python/cellhost/types.py", `${[head, ...body, aliases.join("\n")].join("\n\n\n")}\n`);
}

/** The field that tells a branch of a union from the others. */
function kindOf({ properties = {} }) {
  const key = ["type", "kind"].find((each) => properties[each]?.enum?.length === 1);
  return key && { key, value: properties[key].enum[0] };
}

function branchName(rule, union) {
  const kind = kindOf(rule);
  if (!kind) return union;
  return union === "RunEvent" ? `${pascal(kind.value)}Event` : union.replace(/(Event)?$/, `${pascal(kind.value)}$1`);
}

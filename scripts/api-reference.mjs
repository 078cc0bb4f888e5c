// Writes docs/api-reference.md from the protocol's schema.
import { writeFileSync } from "node:fs";

const SECTIONS = { requests: "Requests", clientRequests: "Requests to the client", notifications: "Notifications" };
/** The config page describes these. */
const ELSEWHERE = { options: "[options](config.md#options)" };

export function writeReference({ properties, definitions, version }) {
  const used = new Set();
  function text(rule) {
    if (rule.$ref) {
      const name = rule.$ref.split("/")[2];
      used.add(name);
      return name;
    }
    if (rule.anyOf) return rule.anyOf.map(text).join(" | ");
    if (rule.enum) return rule.enum.map((value) => JSON.stringify(value)).join(" | ");
    if (rule.items) return rule.items.enum || rule.items.anyOf ? `(${text(rule.items)})[]` : `${text(rule.items)}[]`;
    if (rule.additionalProperties) return `{ [name]: ${text(rule.additionalProperties)} }`;
    if (!rule.properties) return [rule.type ?? "any"].flat().join(" | ");
    const field = ([key, inner]) =>
      `${key}${rule.required?.includes(key) ? "" : "?"}: ${key in ELSEWHERE ? "object" : text(inner)}`;
    return `{ ${Object.entries(rule.properties)
      .filter(([key]) => key !== "fromTool")
      .map(field)
      .join(", ")} }`.replace("{  }", "{}");
  }

  const lines = [
    "# API reference",
    "",
    `Version ${version} of [the protocol of \`cellhost serve\`](api.md). The build makes this page from \`src/api/protocol.ts\`.`,
    `[protocol.schema.json](../protocol.schema.json) also describes each field, and the config page has the ${ELSEWHERE.options}.`,
    "A request with a `session` also takes [`fromTool`](api.md#calls-in-the-other-direction).",
  ];
  for (const [key, title] of Object.entries(SECTIONS)) {
    lines.push("", `## ${title}`, "", "```text");
    for (const [name, { description, properties: sides }] of Object.entries(properties[key].properties)) {
      const result = sides.result ? [`  → ${text(sides.result)}`] : [];
      lines.push(`${name} ${text(sides.params)}`, ...result, ...(description ? [`  ${description}`] : []), "");
    }
    lines.splice(-1, 1, "```");
  }
  const types = [];
  for (const name of used) {
    const rule = definitions[name];
    const isLong = rule.anyOf?.every((branch) => branch.properties);
    types.push(`${name} = ${isLong ? rule.anyOf.map(text).join("\n  | ") : text(rule)}`);
  }
  lines.push("", "## Types", "", "```text", types.sort().join("\n\n"), "```", "");
  writeFileSync("docs/api-reference.md", lines.join("\n"));
}

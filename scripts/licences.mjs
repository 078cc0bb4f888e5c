import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** Code that a package carries inside its own files, without that code's notice. */
const CARRIED = { unpdf: "It holds PDF.js, copyright Mozilla Foundation, under Apache-2.0.\n" };

/** The notices of the packages that these bundled modules came from. */
export function licences(modules) {
  const folders = new Set(modules.flatMap((id) => id.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []));
  const notice = (folder) => {
    const name = folder.split("node_modules/").at(-1);
    return `${name}\n\n${licenceOf(folder)}${CARRIED[name] ?? ""}`;
  };
  return [...new Set([...folders].sort().map(notice))].join("\n\n");
}

/** A few packages have no file for it, and give it in their README or only name it. */
function licenceOf(folder) {
  const read = (pattern) => {
    const file = readdirSync(folder).find((name) => pattern.test(name));
    return file && readFileSync(join(folder, file), "utf8");
  };
  const text = read(/^licen[cs]e/i) ?? read(/^readme/i)?.split(/^#+ licen[cs]e\s+/im)[1];
  if (text) return text;
  const { license } = JSON.parse(read(/^package\.json$/));
  if (!license) throw new Error(`${folder} has no licence, so it cannot be bundled.`);
  return `Under ${license}.\n`;
}

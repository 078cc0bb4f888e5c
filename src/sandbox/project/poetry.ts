import { isObject, type Json, type JsonObject } from "../../core/json.ts";
import { listOf, table } from "./project.ts";

/** One of Poetry's tables of dependencies, as requirements. An optional one counts only if it is in `wanted`. */
export function poetryRequirements(dependencies: JsonObject, wanted: Json[]): string[] {
  return Object.entries(dependencies).flatMap(([name, given]) =>
    listOf(name === "python" ? [] : given).flatMap((choice) => {
      const {
        version = "*",
        extras,
        markers,
        python,
        platform,
        optional,
        path,
        git,
        url,
      } = isObject(choice) ? choice : table({ version: choice });
      if (optional && !wanted.includes(name)) return [];
      const head = extras ? `${name}[${listOf(extras).join(",")}]` : name;
      if (path ?? git ?? url) return `${head} @ ${path ? `file:${path}` : (git ?? url)}`;
      const pythons = clausesOf(String(python ?? "*")).map((clause) =>
        clause.replace(/^(\D+)(.*)/, "python_version $1 '$2'"),
      );
      const conditions = [
        ...(markers ? [`(${markers})`] : []),
        ...pythons,
        ...(platform ? [`sys_platform == '${platform}'`] : []),
      ];
      return `${head}${clausesOf(String(version)).join(",")}${conditions.length > 0 ? `; ${conditions.join(" and ")}` : ""}`;
    }),
  );
}

/** pip has no "or", so such a range is left to the lock file. */
function clausesOf(range: string): string[] {
  if (range.includes("|")) return [];
  return [...range.matchAll(/([<>=!~^]*) *(\d[\w.*+!]*)/g)].flatMap(([, sign = "", version = ""]) => {
    if (sign !== "^" && sign !== "~") return `${sign === "" || sign === "=" ? "==" : sign}${version}`;
    const numbers = version.match(/^\d+(\.\d+)*/)?.[0].split(".") ?? [];
    const fixed = sign === "~" ? 2 : numbers.findIndex((number) => number !== "0") + 1 || numbers.length;
    return [`>=${version}`, `==${numbers.slice(0, fixed).join(".")}.*`];
  });
}

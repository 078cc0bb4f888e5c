// Python's values as JSON, with a tag such as `{ "py/date": "2027-01-03" }` wherever JSON alone would lose something.
// guests/python/cellhost_guest/values/tagged.py reads and writes them. The host only passes them on.
import { isObject, type Json } from "./json.ts";

/** The tag of base64, in which masking would find matches that are not there. */
export const BYTES_TAG = "py/bytes";

/** Marks a value for `set`, or a tool's result, as tagged. */
export class Tagged {
  readonly value: Json;

  constructor(value: Json) {
    this.value = value;
  }
}

/** The nearest plain JSON, which a schema can check. */
export function untagged(value: Json): Json {
  if (Array.isArray(value)) return value.map(untagged);
  if (!isObject(value)) return value;
  const entries = Object.entries(value);
  const [tag = "", inner = null] = (entries.length === 1 && entries[0]) || [];
  if (tag === "py/int" || tag === "py/float") return Number(String(inner).replace("inf", "Infinity"));
  if (tag === "py/dict" && Array.isArray(inner) && inner.every(Array.isArray))
    return Object.fromEntries(inner.map(([key = null, item = null]) => [untagged(key), untagged(item)]));
  if (tag === "py/pandas.Timestamp" && Array.isArray(inner)) return untagged(inner[0] ?? null);
  if (tag.startsWith("py/")) return untagged(inner);
  return Object.fromEntries(entries.map(([key, item]) => [key, untagged(item)]));
}

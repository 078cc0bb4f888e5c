import { isObject } from "./json.ts";

/**
 * The clock readings and UUIDs that a cell's code got, in order, by the site in the code that asked. The guest names the
 * sites. Both hold only a number, so they are never masked.
 */
export type Values = Record<string, string[]>;

/** What earlier attempts at a cell got. The record is used up when the cell has made `calls` calls. */
export interface RecordedValues {
  values: Values;
  calls: number;
}

export const MAX_VALUES_PER_CELL = 100_000;

export function isValues(given: unknown): given is Values {
  return isObject(given) && Object.entries(given).every(([site, list]) => isList(site, list));
}

function isList(site: string, list: unknown): boolean {
  const shape = site.startsWith("t") ? /^-?\d{1,20}$/ : /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
  const fits = (value: unknown) => typeof value === "string" && shape.test(value);
  return /^[tu]\d{1,10}$/.test(site) && Array.isArray(list) && list.length > 0 && list.every(fits);
}

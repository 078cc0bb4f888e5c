import { checkVersion } from "../../files/json-file.ts";
import { KEY_VERSION, type KeyStore } from "../../session/keys.ts";
import type { ObjectStore } from "../wire/object-store.ts";
import { newToken } from "../wire/subjects.ts";
import type { Lease } from "./lease.ts";

/** A named session's keys, as an object each. Its entry has the prefix of their names. */
export function storedKeys(objects: ObjectStore, lease: Lease): KeyStore {
  return {
    async get(key) {
      const text = lease.entry.keys && (await objects.getText(lease.entry.keys + key));
      const { version, ...entry } = JSON.parse(text || "{}");
      checkVersion("A key in the cluster", version, KEY_VERSION);
      return text ? entry : undefined;
    },
    async put(key, entry) {
      // Written each time before a cell runs, since that fails once the session has gone to another worker.
      if (entry && !entry.cell) await lease.update({ keys: lease.entry.keys ?? `${lease.key}/keys/${newToken()}/` });
      const name = `${lease.entry.keys}${key}`;
      await (entry
        ? objects.replaceText(name, JSON.stringify({ version: KEY_VERSION, ...entry }))
        : objects.remove([name]));
    },
  };
}

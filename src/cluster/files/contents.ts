import { openSync } from "node:fs";
import { join } from "node:path";
import { makeScratch, removeScratch } from "../../files/scratch.ts";
import { OpenFile } from "../../history/folder.ts";
import type { ContentStore } from "../../history/index.ts";
import type { ObjectStore } from "../wire/object-store.ts";

/** Brings a file's contents from JetStream into history's store, by way of a folder in `scratch`. */
export async function getContents(
  objects: ObjectStore,
  name: string,
  store: ContentStore,
  scratch: string,
): Promise<void> {
  const folder = makeScratch(scratch);
  try {
    await objects.getFile(name, join(folder, "file"));
    using file = new OpenFile(openSync(join(folder, "file"), "r"));
    await store.add({ file, isIntact: () => true });
  } finally {
    await removeScratch(folder);
  }
}

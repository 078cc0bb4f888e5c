// Reads git's index, as gitformat-index describes it.

const STAT_BYTES = 40;
const MODE_AT = 24;
const EXTENDED = 0x4000;
const NAME_MASK = 0xfff;

export interface IndexEntry {
  path: string;
  id: string;
  /** Its mode, stage and flags. */
  traits: string;
}

/** The entries, without the file times that any `git status` brings up to date. Nothing if it cannot be read whole. */
export function readIndex(bytes: Buffer | undefined): IndexEntry[] | undefined {
  if (bytes?.toString("latin1", 0, 4) !== "DIRC") return undefined;
  // The file does not say whether its ids are SHA-1 or SHA-256, and only one reading gives names of the right lengths.
  for (const idBytes of [20, 32]) {
    try {
      const entries = readEntries(bytes, idBytes);
      if (entries) return entries;
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
    }
  }
  return undefined;
}

function readEntries(bytes: Buffer, idBytes: number): IndexEntry[] | undefined {
  const isCompressed = bytes.readUInt32BE(4) === 4;
  const entries: IndexEntry[] = [];
  let name: Buffer = Buffer.alloc(0);
  let at = 12;
  for (let left = bytes.readUInt32BE(8); left > 0; left--) {
    const start = at;
    const flagsAt = start + STAT_BYTES + idBytes;
    const flags = bytes.readUInt16BE(flagsAt);
    at = flagsAt + (flags & EXTENDED ? 4 : 2);
    const traits = `${bytes.readUInt32BE(start + MODE_AT)} ${bytes.toString("hex", flagsAt, at)}`;

    let dropped = isCompressed ? -1 : name.length;
    for (let more = isCompressed; more; at++) {
      dropped = ((dropped + 1) << 7) | (bytes.readUInt8(at) & 0x7f);
      more = bytes.readUInt8(at) >= 0x80;
    }
    const end = bytes.indexOf(0, at);
    name = Buffer.concat([name.subarray(0, name.length - dropped), bytes.subarray(at, end)]);
    if (end <= 0 || name.length === 0 || Math.min(name.length, NAME_MASK) !== (flags & NAME_MASK)) return undefined;
    entries.push({ path: name.toString(), id: bytes.toString("hex", start + STAT_BYTES, flagsAt), traits });
    at = isCompressed ? end + 1 : start + ((end - start + 8) & ~7);
  }
  // A split index has most of its entries in another file.
  return bytes.toString("latin1", at, at + 4) === "link" ? undefined : entries;
}

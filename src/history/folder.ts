// A process in the sandbox can swap any folder for a link at any moment. So the host opens folders one name at a time,
// never through a link, and on Linux reaches what they hold through the open descriptor.
import { isUtf8 } from "node:buffer";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { messageOf } from "../core/errors.ts";
import { thisOwner } from "../files/owner.ts";
import { childOf, nameOf, parentOf } from "./entry.ts";
import type { Root } from "./graft.ts";
import { pace } from "./pace.ts";

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK } = fs.constants;
const LINUX = process.platform === "linux";
/** Linux's O_PATH opens a folder whatever its mode. */
const AS_FOLDER = (LINUX ? 0o10000000 : O_RDONLY) | O_DIRECTORY | O_NOFOLLOW;
const DRAFT = /^\.cellhost-(\d+-\d+)-[\da-f]{12}\.tmp$/;

/** An open folder. */
export class Folder implements Disposable {
  /** Leads to this folder, wherever it is moved, until it is closed. */
  readonly path: string;
  readonly #fd: number;
  /** Where it is in a root that has grafts. */
  readonly #place?: { grafts: Root["grafts"]; path: string };
  /** The real folders of its grafted names, once they are needed. */
  #holders?: Map<string, Folder>;

  /** `root` is trusted. A link on the way from there gives ENOTDIR or ELOOP. With `make`, missing folders are made. */
  static open(root: string | Root, path = "", make = false): Folder {
    let folder = typeof root === "string" ? new Folder(root) : new Folder(root.path, root.grafts);
    for (const name of path ? path.split("/") : []) {
      using parent = folder;
      if (make && !parent.stat(name)) fs.mkdirSync(parent.at(name), { recursive: true });
      folder = parent.enter(name);
    }
    return folder;
  }

  private constructor(path: string | Buffer, grafts?: Root["grafts"], inRoot = "") {
    this.#place = grafts?.size ? { grafts, path: inRoot } : undefined;
    this.#fd = fs.openSync(path, AS_FOLDER);
    this.path = LINUX ? descriptorPath(this.#fd) : String(path);
  }

  enter(name: string): Folder {
    return new Folder(this.at(name), this.#place?.grafts, this.#place && childOf(this.#place.path, name));
  }

  /** A path for calls that do not follow a link at its end. */
  at(name: string): string | Buffer {
    const real = this.#graftAt(name);
    return toSystem(real ? `${this.#holderOf(real)}/${nameOf(real)}` : `${this.path}/${name}`);
  }

  names(): string[] {
    const text = fs.readdirSync(this.path);
    const names = text.some((name) => name.includes("\ufffd"))
      ? fs.readdirSync(this.path, "buffer").map(fromSystem)
      : text;
    if (!this.#place) return names;
    const grafted = [...this.#place.grafts.keys()].filter((path) => parentOf(path) === this.#place?.path).map(nameOf);
    return [...names.filter((name) => !grafted.includes(name)), ...grafted.filter((name) => this.stat(name))];
  }

  stat(name: string): fs.Stats | undefined {
    const stats = fs.lstatSync(this.at(name), { throwIfNoEntry: false });
    if (stats?.isFIFO() || stats?.isSocket()) fs.statSync("/"); // That must not be the last `stat`: `Fifo` says why.
    return stats;
  }

  readLink(name: string): string {
    return fromSystem(fs.readlinkSync(this.at(name), "buffer"));
  }

  setMode(mode: number): void {
    fs.chmodSync(this.path, mode);
  }

  /** Opens a regular file. A pipe in its place must not make the host wait. */
  openFile(name: string, flags = O_RDONLY): OpenFile {
    const file = new OpenFile(fs.openSync(this.at(name), flags | O_NOFOLLOW | O_NONBLOCK));
    if (file.stats.isFile()) return file;
    file[Symbol.dispose]();
    throw Object.assign(new Error("it is not a regular file"), {
      code: file.stats.isDirectory() ? "EISDIR" : "EINVAL",
    });
  }

  /** `fill` writes a new file under another name. `commit` then gives it this one, in a single step. */
  async writeFile(
    name: string,
    fill: (file: OpenFile) => Promise<void>,
    commit: (rename: () => void) => unknown = (rename) => rename(),
  ): Promise<void> {
    const real = this.#graftAt(name);
    const draft = real ? `${this.#holderOf(real)}/${draftName()}` : this.at(draftName());
    using file = new OpenFile(fs.openSync(draft, "wx"));
    try {
      await fill(file);
      await commit(() => fs.renameSync(draft, this.at(name)));
    } catch (error) {
      await fs.promises.unlink(draft).catch(() => {});
      throw error;
    }
  }

  /** Removes a file, a link, or a folder with all that it holds. */
  async remove(name: string): Promise<void> {
    if (!this.stat(name)?.isDirectory()) return fs.unlinkSync(this.at(name));
    {
      using inner = this.enter(name);
      for (const each of inner.names()) await inner.remove(each).then(pace);
    }
    fs.rmdirSync(this.at(name));
  }

  [Symbol.dispose](): void {
    for (const holder of this.#holders?.values() ?? []) holder[Symbol.dispose]();
    fs.closeSync(this.#fd);
  }

  #graftAt(name: string): string | undefined {
    return this.#place?.grafts.get(childOf(this.#place.path, name));
  }

  /** The folder that a real path lies in. If that has gone or become a link, a path at which nothing is. */
  #holderOf(real: string): string {
    this.#holders ??= new Map();
    try {
      const holder = this.#holders.get(real) ?? Folder.open("/", parentOf(real).slice(1));
      this.#holders.set(real, holder);
      return holder.path;
    } catch {
      return descriptorPath(-1);
    }
  }
}

export class OpenFile implements Disposable {
  readonly fd: number;
  /** As it was when it was opened. */
  readonly stats: fs.Stats;

  constructor(fd: number) {
    this.fd = fd;
    this.stats = fs.fstatSync(fd);
  }

  get path(): string {
    return descriptorPath(this.fd);
  }

  [Symbol.dispose](): void {
    fs.closeSync(this.fd);
  }
}

export function openFile(root: string, path: string): OpenFile {
  using folder = Folder.open(root, parentOf(path));
  return folder.openFile(nameOf(path));
}

export function draftName(): string {
  return `.cellhost-${thisOwner()}-${randomBytes(6).toString("hex")}.tmp`;
}

/** The process that is writing this file, if it is a draft. */
export function draftOwner(name: string): string | undefined {
  return DRAFT.exec(name)?.[1];
}

/** A system error without the path at its end, which is a descriptor's. */
export function reasonOf(error: unknown): string {
  return messageOf(error).replace(/^E[A-Z]+: ([^,]+), .*/s, "$1");
}

function descriptorPath(fd: number): string {
  return `${LINUX ? "/proc/self" : "/dev"}/fd/${fd}`;
}

/** A name that is not UTF-8 keeps each high byte as a lone surrogate, so that it can be written back exactly. */
function fromSystem(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  return String.fromCharCode(...Array.from(bytes, (byte) => (byte < 0x80 ? byte : 0xdc00 + byte)));
}

export function toSystem(text: string): string | Buffer {
  if (!/\p{Cs}/u.test(text)) return text;
  const bytesOf = (char: string) => Buffer.from(/\p{Cs}/u.test(char) ? [char.charCodeAt(0) | 0x80] : char);
  return Buffer.concat(Array.from(text, bytesOf));
}

import { rmSync } from "node:fs";
import { messageOf } from "../core/errors.ts";
import type { Access, SandboxOptions } from "../core/options.ts";
import { readJsonFile, writeJsonFile } from "../files/json-file.ts";
import type { Guest } from "../guest/guest.ts";
import type { GuestSpec, Launch } from "../guest/launcher.ts";
import { type Base, isEmpty, joinAccess, lacking, NO_ACCESS, refuseMoved, refuseUnsafe } from "../sandbox/access.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";

const VERSION = 1;

export interface SessionSandboxOptions extends Omit<Base, "options"> {
  options: SandboxOptions | false;
  /** Why nothing can be added to it, if that is so. */
  fixed?: string;
  /** Whether the session may learn which paths exist outside its sandbox. */
  mayLook: boolean;
  /** A named session's `access.json`. It is read at the first launch, when the session's folder is ours. */
  file?: string;
  confine(options: SandboxOptions): Promise<Sandbox>;
  launch(spec: GuestSpec, sandbox: Sandbox): ReturnType<Launch>;
}

/** The sandbox in which one session's guests start: the one that it was opened with, and what it has been granted. */
export class SessionSandbox {
  readonly base: SessionSandboxOptions;
  #granted?: Access;
  #current: Sandbox;
  /** The list that the proxies of `#current` read at each connection, if that is the session's own. */
  #domains?: string[];
  readonly #made: Sandbox[] = [];
  #turn: Promise<unknown> = Promise.resolve();

  constructor(options: SessionSandboxOptions) {
    this.base = options;
    this.#current = options.sandbox;
  }

  get granted(): Access {
    return this.#granted ?? NO_ACCESS;
  }

  get current(): Sandbox {
    return this.#current;
  }

  get options(): SandboxOptions | false {
    const { options } = this.base;
    return options && { ...options, ...joinAccess(options, this.granted) };
  }

  readonly launch: Launch = async (spec) => {
    const dropped = await this.#inTurn(() => this.#review());
    const { guest, warnings } = await this.base.launch(spec, this.#current);
    return { guest, warnings: [...dropped, ...warnings] };
  };

  isOutgrown(guest: Guest): boolean {
    return guest.confined.sandbox !== this.#current;
  }

  lacking(wanted: Access): Access {
    const { options } = this;
    return options ? lacking(wanted, options, this.base.workspace) : NO_ACCESS;
  }

  /** Throws if no yes could grant this. Without `mustExist`, it does not tell which paths do. */
  check(wanted: Access, mustExist: boolean): void {
    const { options, fixed } = this.base;
    const pinned = wanted.write.find(this.#current.isPinned);
    if (pinned) throw new Error(`${pinned} stays read-only, because the host runs it or takes orders from it.`);
    const more = this.lacking(wanted);
    if (!options || isEmpty(more)) return;
    if (fixed) throw new Error(fixed);
    refuseUnsafe(more, { ...this.base, options });
    if (mustExist) refuseMoved(more);
  }

  grant(wanted: Access): Promise<void> {
    return this.#inTurn(async () => {
      this.check(wanted, true);
      const more = this.lacking(wanted);
      if (isEmpty(more)) return;
      const all = joinAccess(this.granted, more);
      // The proxy is in the host, so further domains need no new sandbox.
      const isLive = this.#domains && more.network !== true && isEmpty({ ...more, network: [] });
      const adopt = isLive ? undefined : await this.#prepare(all);
      this.#store(all);
      if (adopt) adopt();
      else this.#domains?.push(...(more.network as string[]));
    });
  }

  /** Gives up all that was granted. No guest may be running. */
  clear(): Promise<void> {
    return this.#inTurn(async () => {
      this.#store(NO_ACCESS);
      (await this.#prepare(NO_ACCESS))();
    });
  }

  async close(): Promise<void> {
    await this.#inTurn(() => Promise.all(this.#made.map((sandbox) => sandbox.close())));
  }

  /** The files and the configuration may have changed since the yes. What could not be granted now is dropped for good. */
  async #review(): Promise<string[]> {
    const { options, fixed, file } = this.base;
    if (!options || fixed) return [];
    const isFirst = !this.#granted;
    this.#granted ??= file ? readAccess(file) : NO_ACCESS;
    const notices: string[] = [];
    const holds = (part: Partial<Access>) => {
      try {
        refuseUnsafe({ ...NO_ACCESS, ...part }, { ...this.base, options });
        refuseMoved({ ...NO_ACCESS, ...part });
        return true;
      } catch (error) {
        notices.push(`Access that this session was granted has ended. ${messageOf(error)}`);
        return false;
      }
    };
    if (isEmpty(this.#granted)) return notices;
    const { read, write, network } = this.#granted;
    const kept = {
      read: read.filter((path) => holds({ read: [path] })),
      write: write.filter((path) => holds({ write: [path] })),
      network: holds({ network }) ? network : [],
    };
    if (notices.length > 0) this.#store(kept);
    if (notices.length > 0 || isFirst) (await this.#prepare(kept))();
    return notices;
  }

  /** Makes the sandbox for this access, and gives the function that puts it to use. */
  async #prepare(access: Access): Promise<() => void> {
    const { options, confine, sandbox: plain } = this.base;
    const own = options && !isEmpty(access) ? { ...options, ...joinAccess(options, access) } : undefined;
    const sandbox = own ? await confine(own) : plain;
    if (own) this.#made.push(sandbox);
    const hasProxy = sandbox.backend === "bubblewrap" && Array.isArray(own?.network) && own.network.length > 0;
    return () => {
      this.#current = sandbox;
      this.#domains = hasProxy ? (own.network as string[]) : undefined;
    };
  }

  #store(access: Access): void {
    const { file } = this.base;
    if (file && isEmpty(access)) rmSync(file, { force: true });
    else if (file) writeJsonFile(file, VERSION, access, true, true);
    this.#granted = access;
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#turn.then(work);
    this.#turn = done.catch(() => {});
    return done;
  }
}

function readAccess(file: string): Access {
  const { read, write, network } = readJsonFile(file, VERSION) ?? {};
  const texts = (list: unknown) => (Array.isArray(list) ? list.filter((each) => typeof each === "string") : []);
  return { read: texts(read), write: texts(write), network: network === true || texts(network) };
}

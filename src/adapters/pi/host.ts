import { setImmediate } from "node:timers/promises";
import { loadConfig } from "../../config/load.ts";
import type { Cell } from "../../core/cell.ts";
import { Queue } from "../../core/queue.ts";
import { createRuntime } from "../../runtime/create-runtime.ts";
import type { Runtime } from "../../runtime/public.ts";
import type { RunOptions } from "../../session/public.ts";
import type { Context, Pi, PiUsage, ToolContext } from "./api.ts";
import { askInDialog } from "./approval.ts";
import { Conversation, inheritedLanguages, type Mark, type PiLanguage } from "./conversation.ts";
import { piModel, totalUsage } from "./model.ts";
import { PiTools } from "./tools.ts";

/** The runtime of one conversation, started at its first use. Its gates, model and `tools.pi` lead back to pi. */
export class Host {
  readonly conversation = new Conversation();
  readonly #tools: PiTools;
  readonly #dialogs = new Queue();
  #runtime?: Promise<Runtime>;
  /** It is in the system prompt, so it stays the same while the tools do, and the prompt cache holds. */
  #guide?: string;
  /** pi's call whose cell is running, and what its model calls have used. pi makes one such call at a time. */
  #call?: { context: ToolContext; used: PiUsage[] };

  constructor(pi: Pi) {
    this.#tools = new PiTools(pi, () => this.#current.context);
  }

  async guide(context: Context): Promise<string> {
    const runtime = await this.#start(context);
    this.#guide ??= await runtime.instructions("python");
    return this.#guide;
  }

  /** Copies a forked conversation's variables now, before the original can move on. */
  async inherit(context: Context): Promise<void> {
    for (const language of inheritedLanguages(context)) {
      await this.conversation.open(await this.#start(context), language, context);
    }
  }

  async run(
    language: PiLanguage,
    call: { id: string; code: string },
    options: RunOptions,
    context: ToolContext,
  ): Promise<{ cell: Cell; mark: Mark; usage?: PiUsage }> {
    const session = await this.conversation.open(await this.#start(context), language, context);
    const used: PiUsage[] = [];
    this.#call = { context, used };
    const ran = await this.conversation.run(session, call, options, context).finally(() => {
      this.#call = undefined;
    });
    return { ...ran, usage: totalUsage(used) };
  }

  async close(): Promise<void> {
    await (await this.#runtime?.catch(() => undefined))?.close();
  }

  get #current() {
    if (!this.#call) throw new Error("pi can be reached only while a cell is running.");
    return this.#call;
  }

  /** A start that failed is tried again, since the user may have mended the config. */
  async #start(context: Context): Promise<Runtime> {
    this.#runtime ??= this.#create(context).catch((error) => {
      this.#runtime = undefined;
      throw error;
    });
    const runtime = await this.#runtime;
    await this.#tools.refresh(runtime);
    return runtime;
  }

  async #create({ cwd, ui }: Context): Promise<Runtime> {
    const config = await loadConfig({ workspace: cwd, warn: (text) => ui.notify(`cellhost: ${text}`, "warning") });
    const runtime = await createRuntime({
      ...config,
      model: piModel(() => this.#current),
      approve: (gate, { signal }) =>
        this.#dialogs.run(async () => {
          await setImmediate(); // The answer before may close this gate too.
          return askInDialog(gate, this.#current.context, signal);
        }),
    });
    runtime.onToolsChanged(() => {
      this.#guide = undefined;
    });
    return runtime;
  }
}

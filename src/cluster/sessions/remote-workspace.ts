import { join } from "node:path";
import type { Settings } from "../../config/settings.ts";
import type { Language } from "../../core/cell.ts";
import type { JsonObject } from "../../core/json.ts";
import type { RuntimeOptions } from "../../core/options.ts";
import type { Outcome, Tool } from "../../core/tool.ts";
import { isChangeable } from "../../files/paths.ts";
import { protectedFiles, type WorkspaceHost } from "../../runtime/workspace-host.ts";
import { verifyUnchanged, watch } from "../../sandbox/watch.ts";
import type { KeyStore } from "../../session/keys.ts";
import { lockSession } from "../../session/named.ts";
import type { KernelRequest } from "../../session/open-kernel.ts";
import type { CellLog } from "../../session/shared-record.ts";
import { Journal } from "../../states/journal.ts";
import type { Bus } from "../wire/bus.ts";
import { ObjectStore } from "../wire/object-store.ts";
import { newToken, transferBucketOf } from "../wire/subjects.ts";
import { askWorker } from "./placement.ts";
import type { OpenRequest } from "./protocol.ts";
import { remoteFiles } from "./remote-files.ts";
import { RemoteKernel } from "./remote-kernel.ts";
import { objectsOf, uploadExport } from "./snapshots.ts";
import { callerFolder, refuseExposedSecrets } from "./workspaces.ts";

/** A workspace whose cells run on workers. `given` tells the limits that the caller set from their defaults. */
export function remoteWorkspace(bus: Bus, workspace: string, settings: Settings, given: RuntimeOptions): WorkspaceHost {
  const { stateDir, configPath, limits } = settings;
  const verify = (path: string) => verifyUnchanged(stateDir, path);
  refuseExposedSecrets(settings, [workspace]);
  if (configPath) verify(configPath);
  const transfers = new ObjectStore(bus, transferBucketOf({ kind: "worker", name: "" }));
  const toolboxes: Partial<Record<Language, Awaited<ReturnType<WorkspaceHost["toolbox"]>>>> = {};

  async function openKernel(request: KernelRequest): ReturnType<WorkspaceHost["openKernel"]> {
    const { name, language, seed, startFrom, sandbox, memoryMb } = request;
    const folder = name === undefined ? undefined : callerFolder(stateDir, workspace, name);
    const unlock = folder && name ? await lockSession(folder, name) : undefined;
    // The workspace may be shared with this machine, and the worker's sandbox does not know what is run from it here.
    const unwatch = watch(
      stateDir,
      protectedFiles(settings).filter((path) => isChangeable(path, [workspace])),
    );
    const release = () => {
      unwatch();
      unlock?.();
    };
    let snapshot: OpenRequest["startFrom"];
    try {
      if (startFrom !== undefined) snapshot = await uploadExport(transfers, startFrom);
      const wishes = {
        limits: { ...given.limits, ...(memoryMb && { memoryMb }) },
        rollback: given.rollback,
        sandbox,
        history: given.history === false ? ("off" as const) : request.history,
        files: given.cluster?.files,
      };
      const spec = { workspace, name, token: newToken(), language, seed, startFrom: snapshot, ...wishes };
      const journal = new Journal(folder && join(folder, "steps"));
      const kernel = await RemoteKernel.open({ bus, transfers, spec, journal, maxOutputBytes: limits.maxOutputBytes });
      return {
        kernel,
        language: kernel.language,
        folder,
        release,
        files: remoteFiles(kernel),
        copyFiles: (to) =>
          kernel.outOfTurn(async (worker) => {
            await worker.request("copyFiles", to);
            return () => worker.request("removeCopy").catch(() => {});
          }),
        keys: folder ? keysOf(kernel) : undefined,
        functions: installersOf(kernel),
        cellLog: folder ? cellLogOf(kernel) : undefined,
      };
    } catch (error) {
      release();
      throw error;
    } finally {
      if (typeof snapshot === "object") void transfers.remove(objectsOf(snapshot));
    }
  }

  return {
    workspace,
    openKernel,
    async toolbox(language) {
      toolboxes[language] ??= await askWorker(bus, workspace, (worker) =>
        worker.request("toolbox", { workspace, language }),
      );
      return toolboxes[language];
    },
    functions: () => [],
    verify,
    async close() {},
  };
}

function keysOf(kernel: RemoteKernel): KeyStore {
  return {
    get: (key) => kernel.outOfTurn((worker) => worker.request("getKey", key)),
    put: (key, entry) => kernel.outOfTurn((worker) => worker.request("putKey", { key, entry })),
  };
}

function cellLogOf(kernel: RemoteKernel): CellLog {
  const { log } = kernel.opened ?? {};
  let after = log?.revision;
  return {
    events: log?.text.split("\n").flatMap((line) => (line ? JSON.parse(line) : [])),
    async append(events, afresh) {
      const spec = {
        text: events.map((event) => `${JSON.stringify(event)}\n`).join(""),
        afresh,
        after,
        revision: newToken(),
      };
      await kernel.outOfTurn((worker) => worker.request("log", spec));
      after = spec.revision;
    },
  };
}

/** The worker's `install_packages`, if it has one. */
function installersOf(kernel: RemoteKernel): Tool[] {
  const { installer } = kernel.opened ?? {};
  if (!installer) return [];
  const ask = (part: "check" | "settle" | "skipsApproval" | "invoke", args: JsonObject, callId = "") =>
    kernel.outOfTurn((worker) => worker.request("install", { part, args, callId }));
  return [
    {
      ...installer,
      check: (args) => ask("check", args as JsonObject) as Promise<string | undefined>,
      settle: (args) => ask("settle", args) as ReturnType<NonNullable<Tool["settle"]>>,
      skipsApproval: async (args, callId) => (await ask("skipsApproval", args, callId)) === true,
      invoke: (args, { callId }) => ask("invoke", args, callId) as Promise<Outcome>,
    },
  ];
}

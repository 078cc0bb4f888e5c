export type { FileInfo, Files } from "../core/files.ts";
export type { AttemptStore } from "./attempt.ts";
export { copyWorkspace, removeCopy } from "./copy-workspace.ts";
export { workspaceFiles } from "./files.ts";
export { type HistoryKernel, withHistory } from "./history-kernel.ts";
export { forgetHistory, versionPath } from "./store/layout.ts";
export type { ContentStore } from "./store/store.ts";
export { type Step, Timeline } from "./timeline.ts";
export { openHistory, type WorkspaceHistory } from "./workspace-history.ts";

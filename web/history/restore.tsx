import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { FileChange } from "../../src/core/cell.ts";
import type { ListedEntry } from "../../src/studio/wire.ts";
import { Code } from "../parts/code.tsx";
import { Changes, overlap } from "./changes.tsx";
import { Confirm } from "./confirm.tsx";
import { obstacleTo, useHistory } from "./follow.ts";

interface Props {
  file: FileChange;
  /** What changed the file, if history has that. */
  entry?: ListedEntry;
}

/** A file's row, with the button that gives it what it had before. */
export function Restorable({ file, entry, children }: Props & { children: ComponentChildren }) {
  const { session } = useHistory();
  const [chosen, choose] = useState<ListedEntry>();
  const isOffered = session?.cell !== "atGate" && entry?.files.some(({ path }) => path === file.path);
  const verb = verbOf(file);
  return (
    <div class="file">
      {children}
      {isOffered && !chosen && (
        <button type="button" class="small" aria-label={`${verb} ${file.path}`} onClick={() => choose(entry)}>
          {verb}
        </button>
      )}
      {chosen && <RestorePanel file={file} entry={chosen} onClose={() => choose(undefined)} />}
    </div>
  );
}

function verbOf({ change }: FileChange): string {
  return change === "created" ? "Remove" : "Restore";
}

function RestorePanel({ file, entry, onClose }: Required<Props> & { onClose(): void }) {
  return (
    <Confirm
      label={verbOf(file)}
      request={{ entry, route: "restore", body: { path: file.path } }}
      obstacle={obstacleTo(entry, useHistory())}
      isOutdatedBy={({ files }) => overlap(files, [file])}
      verbOf={({ plan }) => (plan.files.length > 0 ? verbOf(file) : undefined)}
      draw={({ plan, isDone }) => (
        <>
          {!isDone && plan.files.length > 0 && <Warning file={file} changes={plan.files} />}
          <Changes outcome={plan} />
        </>
      )}
      onClose={onClose}
    />
  );
}

function Warning({ file: { path }, changes }: { file: FileChange; changes: FileChange[] }) {
  const inside = path.replace(/\/?$/, "/");
  const empties = changes.some(
    (each) => each.change === "deleted" && each.path !== inside && each.path.startsWith(inside),
  );
  return (
    <>
      <p>
        This makes the changes below, over any edits made since. History keeps what is there now, and the variables stay
        as they are.
      </p>
      {empties && (
        <p class="notice">
          Files in <Code text={inside} /> are removed whoever put them there, your own too.
        </p>
      )}
    </>
  );
}

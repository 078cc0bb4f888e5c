import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { FileChange } from "../../src/core/cell.ts";
import type { Restored } from "../../src/core/undo.ts";
import type { ListedEntry } from "../../src/studio/wire.ts";
import { useAction } from "../parts/action.ts";
import { Code } from "../parts/code.tsx";
import { Changes } from "./changes.tsx";
import { Confirm, useChange } from "./confirm.tsx";
import { useHistory } from "./follow.ts";

interface Props {
  file: FileChange;
  /** What changed the file, if history has that. */
  entry?: ListedEntry;
}

/** A file's row, with the button that gives it what it had before. */
export function Restorable({ file, entry, children }: Props & { children: ComponentChildren }) {
  const { session } = useHistory();
  const [open, setOpen] = useState(false);
  const isOffered = session?.cell !== "atGate" && entry?.files.some(({ path }) => path === file.path);
  const verb = verbOf(file);
  return (
    <div class="file">
      {children}
      {isOffered && !open && (
        <button type="button" class="small" aria-label={`${verb} ${file.path}`} onClick={() => setOpen(true)}>
          {verb}
        </button>
      )}
      {open && entry && <RestorePanel file={file} entry={entry} onClose={() => setOpen(false)} />}
    </div>
  );
}

function verbOf({ change }: FileChange): string {
  return change === "created" ? "Remove" : "Restore";
}

function RestorePanel({ file, entry, onClose }: Required<Props> & { onClose(): void }) {
  const [done, setDone] = useState<Restored>();
  const action = useAction();
  const { change } = useChange<Restored>(entry, "restore");
  const confirm = async () => setDone(await change({ path: file.path }));
  return (
    <Confirm
      label={verbOf(file)}
      verb={verbOf(file)}
      isDone={Boolean(done)}
      action={action}
      onConfirm={confirm}
      onClose={onClose}
    >
      {done ? (
        <Changes outcome={done} />
      ) : (
        <p>
          This {file.change === "created" ? "removes" : "puts back the earlier"} <Code text={file.path} />, even if it
          has changed since. History keeps what is there now, and the variables stay as they are.
        </p>
      )}
    </Confirm>
  );
}

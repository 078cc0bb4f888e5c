import type { FileChange } from "../../src/core/cell.ts";
import { Code } from "./code.tsx";

const LINE_KINDS: Record<string, string> = { "+": "added", "-": "removed", "@": "muted", "\\": "muted" };

export function FileName({ file }: { file: FileChange }) {
  return (
    <>
      <span class={`tag ${file.change}`}>{file.change}</span> <Code text={file.path} />
    </>
  );
}

export function Diff({ lines }: { lines: string[] }) {
  return (
    <pre class="diff">
      {lines.map((line, index) => (
        <div key={index} class={LINE_KINDS[line.charAt(0)]}>
          <Code text={line} />
        </div>
      ))}
    </pre>
  );
}

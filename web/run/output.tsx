import { useMemo, useState } from "preact/hooks";
import type { Output } from "../../src/core/cell.ts";
import { asTerminal } from "../../src/core/terminal.ts";
import type { CellResult } from "../../src/studio/wire.ts";
import { Display } from "./display.tsx";
import type { CellEntry } from "./notebook.ts";

type Shown = CellResult["displays"][number];

export const STREAMS = ["stdout", "stderr"] as const;

/** What a cell printed and displayed, in that order where the record has it. */
export function CellOutput({ cell: { output, latestOutput, result } }: { cell: CellEntry }) {
  const [expanded, setExpanded] = useState(false);
  const streamedChars = output.reduce((sum, { text }) => sum + text.length, 0);
  const { blocks, hasMore } = useMemo(
    () => (result ? layOut(output, result, expanded) : layOutSoFar(output, latestOutput)),
    [streamedChars, latestOutput, result, expanded],
  );
  const drawn = blocks.map((block, index) =>
    Array.isArray(block) ? (
      <Printed key={index} output={block} expanded={expanded} />
    ) : (
      <Display key={block.url} {...block} />
    ),
  );
  const more = (
    <button key="more" type="button" class="more" aria-expanded={expanded} onClick={() => setExpanded(!expanded)}>
      {expanded ? "Show less" : "Show the output that was cut"}
    </button>
  );
  return hasMore ? drawn.toSpliced(blocks.findLastIndex(Array.isArray) + 1, 0, more) : drawn;
}

export function Printed({ output, expanded }: { output: Output[]; expanded?: boolean }) {
  return (
    <div class={expanded ? undefined : "log"}>
      <pre class="output">
        {output.map(({ stream, text }, part) => (
          <span key={part} class={stream}>
            {text}
          </span>
        ))}
      </pre>
    </div>
  );
}

function layOutSoFar(output: Output[], latest?: string) {
  const end: Output[] = latest ? [{ stream: "stdout", text: `[The latest of it follows.]\n${latest}` }] : [];
  return { blocks: interleave([...output, ...end], []), hasMore: false };
}

/** What streamed has the order and a longer start, but only the result has the end of a long output. */
function layOut(output: Output[], result: CellResult, expanded: boolean) {
  const streams = STREAMS.map((stream) => {
    const start = output.flatMap((part) => (part.stream === stream ? part.text : [])).join("");
    return { stream, text: result[stream], start, ...compare(start, result[stream]) };
  });
  const { displays } = result;
  if (streams.every(({ text, start }) => text === start))
    return { blocks: interleave(output, displays), hasMore: false };
  const hasMore = streams.some(({ text, start }) => start.length > text.length);
  // A cut through a progress bar leaves two of it. The readable form has one, but no places for displays.
  const readable = streams.map(({ stream, text }) => ({
    stream,
    text: ((stream === "stderr" || displays.length === 0) && result.readable?.[stream]) || text,
  }));
  if (!expanded) return { blocks: interleave(readable, displays), hasMore };

  // Beyond the cut, a display's line is not that of the whole text.
  const sure = streams[0]?.sharedLines ?? 0;
  const placed = displays.map((display) => ((display.line ?? 0) > sure ? { ...display, line: undefined } : display));
  const ends = streams.map(({ stream, end }) => ({ stream, text: end }));
  return { blocks: interleave([...output, ...ends], placed), hasMore };
}

/** Of a text that was cut in the middle: the lines before the cut, and the tail unless `start` reaches that far. */
function compare(start: string, cut: string): { sharedLines: number; end: string } {
  let same = 0;
  while (same < cut.length && cut[same] === start[same]) same++;
  const tail = cut.slice(same).replace(/^\n*[^\n]*\n?/, ""); // Its first line is the marker.
  return { sharedLines: cut.slice(0, same).split("\n").length - 1, end: start.endsWith(tail) ? "" : tail };
}

/** Puts each display at its line of stdout, in place of the text that was printed for it. */
function interleave(output: Output[], displays: Shown[]): (Output[] | Shown)[] {
  let printed: Output[] = [];
  const blocks: (Output[] | Shown)[] = [printed];
  let waiting = displays;
  let [line, hiddenUntil] = [0, 0];
  for (const { stream, text } of output) {
    for (const piece of stream === "stdout" && displays.length > 0 ? text.split(/(?<=\n)/) : [text]) {
      const due = stream === "stdout" ? waiting.filter((display) => (display.line ?? Infinity) <= line) : [];
      if (due.length > 0) {
        waiting = waiting.filter((display) => !due.includes(display));
        hiddenUntil = Math.max(...due.map(({ line = 0, lines = 0 }) => line + lines));
        printed = [];
        blocks.push(...due, printed);
      }
      const last = printed.at(-1);
      if (stream === "stderr" || line >= hiddenUntil) {
        if (last?.stream === stream) last.text += piece;
        else if (piece) printed.push({ stream, text: piece });
      }
      if (stream === "stdout" && piece.endsWith("\n")) line++;
    }
  }
  for (const part of blocks.flat()) if ("text" in part) part.text = asTerminal(part.text);
  return [...blocks.filter((block) => !Array.isArray(block) || block.length > 0), ...waiting];
}

import { useRef, useState } from "preact/hooks";
import { isAtEnd } from "./follow.ts";

const AT_ONCE = 50;
const BEFORE_CHOSEN = 5;
/** A live run stops adding to the page here, unless its reader is at the end. */
const MAX_UNASKED = 200;

interface Shown {
  from: number;
  to: number;
  count: number;
  move?: object;
}

/**
 * Which of `count` entries are drawn: at first the few at one `end`, or those around the `chosen` one, which each new
 * `move` brings back. As the run grows, entries leave the top only for a reader who is at the end.
 */
export function useWindow(count: number, chosen: number, move: object, end: "first" | "last") {
  const [, redraw] = useState({});
  const from = end === "first" ? 0 : Math.max(0, count - AT_ONCE);
  const shown = useRef<Shown>({ from, to: Math.min(from + AT_ONCE, count), count }).current;
  if (count > shown.count && shown.to === shown.count) {
    if (isAtEnd()) shown.from = Math.max(shown.from, count - AT_ONCE);
    shown.to = Math.max(shown.to, shown.from + MAX_UNASKED);
  }
  if (chosen >= 0 && move !== shown.move) {
    shown.move = move;
    if (chosen < shown.from || chosen >= shown.to) {
      shown.from = Math.max(0, chosen - BEFORE_CHOSEN);
      shown.to = shown.from + AT_ONCE;
    }
  }
  Object.assign(shown, { count, from: Math.min(shown.from, count), to: Math.min(shown.to, count) });
  const widen = (part: Partial<Shown>) => redraw({ ...Object.assign(shown, part) });
  return {
    from: shown.from,
    to: shown.to,
    showEarlier: () => widen({ from: Math.max(0, shown.from - AT_ONCE) }),
    showLater: () => widen({ to: shown.to + AT_ONCE }),
  };
}

/** Scrolls now, and again as displays above the entry load and push it down, until the reader takes over. */
export function holdInView(entry: Element, scroll: () => void): () => void {
  const observer = new ResizeObserver(scroll);
  for (let above = entry.previousElementSibling; above; above = above.previousElementSibling) observer.observe(above);
  const held = new AbortController();
  held.signal.onabort = () => observer.disconnect();
  for (const input of ["wheel", "pointerdown", "keydown"]) {
    addEventListener(input, () => held.abort(), { signal: held.signal, passive: true });
  }
  scroll();
  return () => held.abort();
}

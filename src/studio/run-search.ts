import { hasFailed, type RunSummary } from "../runs/list.ts";

const MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?";
const DAY_MS = 86_400_000;
/** Fewer characters than this are in many ids by chance. */
const MIN_ID_CHARS = 4;

/** Whether a run has every word of a search, in its `text` or in what its summary says. Days are those of `zone`. */
export function searcher(search: string, zone?: string): (run: RunSummary, text: string) => boolean {
  // A day of the month means nothing without its month, so the two become one word.
  const words = search
    .toLowerCase()
    .replace(new RegExp(`\\b${MONTH}\\.? 0?(\\d\\d?)\\b,?`, "g"), "$1-$2")
    .replace(new RegExp(`\\b0?(\\d\\d?)\\.? ${MONTH}\\b,?`, "g"), "$2-$1")
    .split(/\s+/)
    .filter(Boolean);
  const namesOf = dayNamer(zone);
  return (run, text) => {
    const { id, name, client, kind, language, workspace, ending, replays } = run;
    const trouble = hasFailed(run) || run.failedCells || run.failedCalls ? "failed failure error" : "";
    const facts = [name, client, kind, language, workspace, ending, replays && "replay", trouble];
    const all = `${facts.join(" ")} ${text}`.toLowerCase();
    return words.every(
      (word) =>
        all.includes(word) ||
        all.includes(spaced(word)) ||
        (word.length >= MIN_ID_CHARS && id.includes(word)) ||
        namesOf(run.startedAt).includes(word),
    );
  };
}

/** A day can also stand in an error's text. */
function spaced(word: string): string {
  return word.replace(/^([a-z]{3})-(\d\d?)$/, "$1 $2");
}

/** The words for the day of a time: "2026-03-09", "mar-9", "march", "monday", "today" and so on. */
function dayNamer(timeZone?: string): (at: number) => string[] {
  const numbers = new Intl.DateTimeFormat("sv-SE", { timeZone });
  const names = new Intl.DateTimeFormat("en-US", { timeZone, weekday: "long", month: "long" });
  const recent = { [numbers.format(Date.now() - DAY_MS)]: "yesterday", [numbers.format()]: "today" };
  const known = new Map<string, string[]>();
  return (at) => {
    const date = numbers.format(at);
    if (!known.has(date)) {
      const part = (type: string) =>
        names
          .formatToParts(at)
          .find((each) => each.type === type)
          ?.value.toLowerCase() ?? "";
      const [month, short] = [part("month"), part("month").slice(0, 3)];
      const day = `${short}-${Number(date.slice(8))}`;
      known.set(date, [
        date,
        date.slice(0, 7),
        date.slice(0, 4),
        day,
        month,
        short,
        part("weekday"),
        recent[date] ?? "",
      ]);
    }
    return known.get(date) ?? [];
  };
}

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Status } from "../../src/studio/wire.ts";
import { GateCard, type Verdict } from "./gate.tsx";
import { HeldAnswerNote } from "./held-answer.tsx";

export function GateList({ gates, held, within }: Pick<Status, "gates" | "held"> & { within?: string }) {
  const [verdict, setVerdict] = useState<Verdict>();
  const list = useRef<HTMLDivElement>(null);
  const hadFocus = useRef(false);
  hadFocus.current = list.current?.contains(document.activeElement) ?? false;
  // The focus goes to the next gate and never to its buttons, so that a key which is held down answers nothing.
  useLayoutEffect(() => {
    if (hadFocus.current && !document.activeElement?.closest(".gates > section")) {
      list.current?.querySelector<HTMLElement>("section, [role=status]")?.focus({ preventScroll: true });
    }
  });
  // Under another gate, "Allowed" would seem to be about that one.
  const isStale = verdict && !verdict.trouble && gates.some(({ id }) => id !== verdict.gateId);
  useLayoutEffect(() => {
    if (isStale) setVerdict(undefined);
  }, [isStale]);
  return (
    <div class="gates" ref={list}>
      {gates.map(({ id }) => (
        <GateCard key={id} id={id} within={within} onVerdict={setVerdict} />
      ))}
      <p role="status" tabIndex={-1} class={verdict?.trouble ? "problem" : "verdict"}>
        {isStale ? undefined : verdict?.text}
      </p>
      {held.map((each) => (
        <HeldAnswerNote key={each.gateId} held={each} within={within} />
      ))}
    </div>
  );
}

import { useRef, useState } from "preact/hooks";
import { messageOf } from "../../src/core/errors.ts";

/** Runs what a button asks for, one at a time, and keeps the reason if it fails. */
export function useAction(startsAtOnce = false) {
  const [state, setState] = useState<{ busy: boolean; error?: string }>({ busy: startsAtOnce });
  const underWay = useRef(false);
  async function run(work: () => Promise<unknown>): Promise<void> {
    if (underWay.current) return;
    underWay.current = true;
    setState({ busy: true });
    try {
      await work();
      setState({ busy: false });
    } catch (error) {
      setState({ busy: false, error: messageOf(error) });
    }
    underWay.current = false;
  }
  return { ...state, run };
}

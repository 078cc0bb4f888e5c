import { formatGate, visible } from "../../core/gate-text.ts";
import type { Approval } from "../../core/options.ts";
import type { Gate } from "../../core/tool.ts";
import type { Context } from "./api.ts";

const CHOICES = new Map<string, Approval>([
  ["Allow this call", true],
  ["Allow this tool for the rest of the cell", { allow: "cell" }],
  ["Allow this tool for the rest of the session", { allow: "session" }],
  ["Deny", false],
]);

/** Puts a gate to the person in pi's dialog. Dismissing it denies. */
export async function askInDialog(gate: Gate, { hasUI, ui }: Context, signal: AbortSignal): Promise<Approval> {
  signal.throwIfAborted();
  if (!hasUI) throw new Error("pi has no dialogs in this mode");
  const title = `Allow ${visible(gate.tool)}?\n${formatGate(gate)}`;
  const offered = [...CHOICES].flatMap(([label, answer]) => (gate.single && typeof answer === "object" ? [] : label));
  const choice = await ui.select(title, offered, { signal, blockedKind: "permission" });
  return CHOICES.get(choice ?? "") ?? false;
}

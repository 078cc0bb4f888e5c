const MAX_NOTICES = 20;
const pending = new Set<string>();
const failures: { command: string; output: string }[] = [];

/** Adds a sentence for the model to the running cell's result. */
export function notify(notice: string): void {
  if (pending.size < MAX_NOTICES) pending.add(notice);
}

/** The host looks at a command that failed, and says if the sandbox was the cause. */
export function noteFailure(command: string, output: string): void {
  if (failures.push({ command: command.slice(0, 2000), output }) > 5) failures.shift();
}

export function takeFailures(): typeof failures | undefined {
  return failures.length > 0 ? failures.splice(0) : undefined;
}

export function takeNotices(): string[] {
  const taken = [...pending];
  pending.clear();
  return taken;
}

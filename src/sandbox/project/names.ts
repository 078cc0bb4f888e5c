// A name and a version only. A flag, a path or a URL would make the installer do other than what was approved.
const PATTERNS = {
  python: /^[a-z\d][\w.-]*(\[[\w., -]+\])? *([<>=!~]=?[\w.*+!<>=~, -]+)?$/i,
  node: /^(@[a-z\d][\w.-]*\/)?[a-z\d][\w.-]*(@[\w^~<>=*][\w.^~<>=*+| -]*)?$/i,
};
const ARCHIVE = /\.(whl|zip|tgz|tar|tar\.\w+)$/i;
const MAX_CHARS = 250;

/** Whether an installer can only take this for a package of its index. */
export function isPackageName(language: "python" | "node", text: unknown): text is string {
  return typeof text === "string" && text.length <= MAX_CHARS && PATTERNS[language].test(text) && !ARCHIVE.test(text);
}

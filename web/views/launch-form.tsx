import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { LANGUAGES, type Language } from "../../src/core/cell.ts";
import type { LaunchRequest, Offer } from "../../src/studio/wire.ts";
import { startLaunch, useApi } from "../api.ts";
import { useAction } from "../parts/action.ts";
import { Problem } from "../parts/states.tsx";

const KINDS = { code: "Code", question: "Question", replay: "Replay", resume: "Resume" };
const BLANK = {
  kind: "code" as LaunchRequest["kind"],
  code: "",
  language: "",
  session: "",
  question: "",
  agent: "",
  provider: "",
  model: "",
  context: "",
  inputs: "",
  runId: "",
};
type Draft = typeof BLANK;
type Bind = (name: keyof Draft) => { value: string; onInput(event: { currentTarget: { value: string } }): void };

/** The tab keeps the draft, so that it outlasts a reload, and code can be changed after a look at its run. */
function savedDraft(): Draft {
  return { ...BLANK, ...JSON.parse(sessionStorage.getItem("draft") ?? "{}") };
}

export function LaunchForm() {
  const [draft, setDraft] = useState(savedDraft);
  const { run, busy, error } = useAction();
  const change = (part: Partial<Draft>) => {
    Object.assign(draft, part);
    setDraft({ ...draft });
    // A draft that is too large to launch may be too large to keep.
    sessionStorage.setItem("draft", JSON.stringify({ ...draft, code: draft.code.slice(0, 2 ** 20) }));
  };
  const bind: Bind = (name) => ({
    value: draft[name],
    onInput: (event) => change({ [name]: event.currentTarget.value }),
  });
  const submit = (event: Event) => {
    event.preventDefault();
    void run(() => startLaunch(requestOf(draft)));
  };

  return (
    <form
      class="new"
      onSubmit={submit}
      onKeyDown={(event) => {
        if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat)
          event.currentTarget.requestSubmit();
      }}
    >
      <div class="toolbar">
        <h1>Launch</h1>
        <fieldset class="segments" aria-label="What to launch">
          {(Object.keys(KINDS) as Draft["kind"][]).map((kind) => (
            <label key={kind}>
              <input type="radio" name="kind" checked={draft.kind === kind} onChange={() => change({ kind })} />
              {KINDS[kind]}
            </label>
          ))}
        </fieldset>
      </div>
      {draft.kind === "code" && <CodeFields bind={bind} />}
      {draft.kind === "question" && <QuestionFields bind={bind} provider={draft.provider} />}
      {(draft.kind === "replay" || draft.kind === "resume") && (
        <Field label="Run or session" hint={HINTS[draft.kind]} wide>
          <input
            class="mono"
            required
            placeholder='A session name, an id, the start of one, or "last"'
            {...bind("runId")}
          />
        </Field>
      )}
      <Problem text={error} />
      <footer>
        <button type="submit" class="primary" aria-disabled={busy}>
          Start
        </button>
        <span class="muted">or Ctrl+Enter. Calls that need approval wait for you.</span>
      </footer>
    </form>
  );
}

const HINTS = {
  replay: "runs its cells again, with every call answered from the record",
  resume: "goes on with an unfinished run, without repeating its calls",
};

function CodeFields({ bind }: { bind: Bind }) {
  return (
    <>
      <Field label="Cells" hint="split at # %% or // %%" wide>
        <textarea class="mono" rows={9} required spellcheck={false} placeholder="print(6 * 7)" {...bind("code")} />
      </Field>
      <Field label="Language">
        <select {...bind("language")}>
          <option value="">The session's, else python</option>
          <Options values={LANGUAGES} />
        </select>
      </Field>
      <Field label="Session" hint="a name allows resume and undo">
        <input {...bind("session")} />
      </Field>
    </>
  );
}

function QuestionFields({ bind, provider }: { bind: Bind; provider: string }) {
  const { data: offer, error } = useApi<Offer>("/offer", 5000);
  const usual = offer?.providers.find((each) => each.provider === provider)?.id;
  return (
    <>
      <Problem text={error} />
      {offer && !offer.model && offer.providers.length === 0 && (
        <p class="notice">
          No model is set up. Put <code>model</code> in the config, or start the studio with a provider's key, such as{" "}
          <code>ANTHROPIC_API_KEY</code>.
        </p>
      )}
      <Field label="Your question" wide>
        <textarea rows={3} required {...bind("question")} />
      </Field>
      <Field label="Context" hint="paths in the workspace, one a line">
        <textarea class="mono" rows={2} spellcheck={false} {...bind("context")} />
      </Field>
      <Field label="Inputs" hint="name=value, one a line">
        <textarea class="mono" rows={2} spellcheck={false} {...bind("inputs")} />
      </Field>
      <Field label="Agent">
        <select {...bind("agent")}>
          <option value="">Default</option>
          <Options values={offer?.agents} />
        </select>
      </Field>
      <Field label="Provider">
        <select {...bind("provider")}>
          <option value="">As configured{offer?.model && ` (${offer.model})`}</option>
          <Options values={offer?.providers.map((each) => each.provider)} />
        </select>
      </Field>
      {provider && (
        <Field label="Model" hint={`its name at ${provider}`} wide>
          <input class="mono" required={!usual} placeholder={usual} {...bind("model")} />
        </Field>
      )}
    </>
  );
}

function Field(props: { label: string; hint?: string; wide?: true; children: ComponentChildren }) {
  return (
    // biome-ignore lint/a11y/noLabelWithoutControl: the control is the child.
    <label class={props.wide ? "field wide" : "field"}>
      <span>
        {props.label} <small>{props.hint}</small>
      </span>
      {props.children}
    </label>
  );
}

function Options({ values = [] }: { values?: readonly string[] }) {
  return values.map((value) => <option key={value}>{value}</option>);
}

function requestOf(draft: Draft): LaunchRequest {
  const { kind, code, question } = draft;
  const given = (name: keyof Draft) => draft[name].trim() || undefined;
  const lines = (name: keyof Draft) => draft[name].split("\n").flatMap((line) => line.trim() || []);
  if (kind === "code") return { kind, code, language: given("language") as Language, session: given("session") };
  if (kind !== "question") return { kind, runId: draft.runId.trim() };
  const inputs = lines("inputs").map((line) => {
    const at = line.indexOf("=");
    if (at < 0) throw new Error(`Write each input as name=value. "${line}" has no "=".`);
    return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
  });
  const provider = given("provider");
  const model = provider && given("model");
  const context = lines("context");
  return { kind, question, agent: given("agent"), provider, model, context, inputs: Object.fromEntries(inputs) };
}

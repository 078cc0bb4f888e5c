"""The options and results of the protocol. The build makes this file from src/api/protocol.ts."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from ._record import Record, field

PROTOCOL = 1

StrPath = str | os.PathLike[str]
Language = Literal["python", "javascript", "typescript"]
ErrorCode = Literal["cancelled", "cannot_resume", "cannot_undo", "checkpoint_failed", "closed", "guest_failed", "invalid_argument", "invalid_config", "invalid_option", "no_interpreter", "no_model", "no_sandbox", "no_space", "not_found", "session_exists", "session_locked", "stale_gate", "too_large", "unavailable", "unsafe_workspace", "unsupported_format"]


def _arguments(args: Any) -> Any:
    from ._wire import arguments_from

    return arguments_from(args)


class Access(Record):
    read: list[str] = field("read")
    write: list[str] = field("write")
    network: list[str] | Literal[True] = field("network")


class AgentCellEvent(Record):
    _kind = ("type", "cell")
    run_id: str = field("runId")
    depth: int = field("depth")
    type: Literal["cell"] = field("type")
    code: str = field("code")
    cell: Cell = field("cell", "Cell")


class AgentCompactedEvent(Record):
    _kind = ("type", "compacted")
    run_id: str = field("runId")
    depth: int = field("depth")
    type: Literal["compacted"] = field("type")


class AgentCorrectionEvent(Record):
    _kind = ("type", "correction")
    run_id: str = field("runId")
    depth: int = field("depth")
    type: Literal["correction"] = field("type")
    text: str = field("text")


class AgentFinishedEvent(Record):
    _kind = ("type", "finished")
    run_id: str = field("runId")
    depth: int = field("depth")
    type: Literal["finished"] = field("type")
    ending: Literal["budget", "failed", "final", "aborted", "maxTurns"] = field("ending")


class AgentLoadedEvent(Record):
    _kind = ("type", "loaded")
    type: Literal["loaded"] = field("type")
    skipped: list[Skipped] = field("skipped", "Skipped")
    warnings: list[str] = field("warnings")


class AgentProfileOptions(TypedDict, total=False):
    model: str | ModelChoiceOptions | None
    sub_model: str | ModelChoiceOptions | None
    instructions: str | None
    """Added to the system prompt."""
    tools: Sequence[str] | None
    """The tools that its cells may call, named as in `policy`. Default: all."""
    budget: BudgetOptions | None
    language: Literal["python", "javascript", "typescript"] | None
    """Default: `\"python\"`."""
    max_turns: int | None
    """Default: 30."""
    max_depth: int | None
    """How many levels of agents there may be. At the default of 1, `rlm_query` is a plain model call."""


class AgentRetryEvent(Record):
    _kind = ("type", "retry")
    type: Literal["retry"] = field("type")
    model: str = field("model")
    attempt: int = field("attempt")
    wait_ms: float = field("waitMs")
    reason: str = field("reason")


class AgentSpendEvent(Record):
    _kind = ("type", "spend")
    type: Literal["spend"] = field("type")
    sub_call: bool = field("subCall")
    usage: Usage = field("usage", "Usage")


class AgentStartedEvent(Record):
    _kind = ("type", "started")
    run_id: str = field("runId")
    depth: int = field("depth")
    type: Literal["started"] = field("type")
    question: str = field("question")
    model: str = field("model")


class AgentSubCallsEvent(Record):
    _kind = ("type", "subCalls")
    run_id: str = field("runId")
    depth: int = field("depth")
    type: Literal["subCalls"] = field("type")
    done: int = field("done")
    asked: int = field("asked")


class AgentTurnEvent(Record):
    _kind = ("type", "turn")
    run_id: str = field("runId")
    depth: int = field("depth")
    type: Literal["turn"] = field("type")
    turn: int = field("turn")
    text: str = field("text")


class AgentWaitingEvent(Record):
    _kind = ("type", "waiting")
    type: Literal["waiting"] = field("type")
    model: str = field("model")
    ms: float = field("ms")
    chars: int = field("chars")


class ApprovalOptions(TypedDict, total=False):
    allow: Literal["cell", "session"] | None


class AskOptions(TypedDict, total=False):
    paths: Sequence[StrPath] | None
    """Files and folders to load as the context, in place of `context`. Cells may then read the originals too."""
    session: str | None
    """A named session, which keeps the context, the variables and the questions and answers for the next question."""
    model: str | ModelChoiceOptions | None
    tools: Sequence[str] | None
    """The tools that its cells may call, named as in `policy`. Default: all."""
    workspace: StrPath | None
    """Where cells work. Default: the runtime's."""
    sub_model: str | ModelChoiceOptions | None
    base_url: str | None
    budget: BudgetOptions | None
    max_turns: int | None
    """Default: 30."""
    context: Any
    """Any value that JSON can hold. The model is told only its type, size and start."""
    encoding: str | None
    """Of the text files in `paths`. Default: UTF-8."""
    skipped: Sequence[SkippedOptions] | None
    """What `loadContext` said of a context or an input that the caller loaded. The model is told."""
    warnings: Sequence[str] | None
    inputs: Mapping[str, Any] | None
    """Further variables for the session."""
    agent: str | None
    """The name of a profile in the runtime's `agents`."""
    reveal: bool | None
    """With `pii` on, puts the real values in the answer. Default: it holds tokens, like a cell's result."""
    instructions: str | None
    """Added to the system prompt."""
    language: Literal["python", "javascript", "typescript"] | None
    """Default: `\"python\"`."""
    max_depth: int | None
    """How many levels of agents there may be. At the default of 1, `rlm_query` is a plain model call."""


class AskResult(Record):
    answer: Any = field("answer")
    """Always there when `ending` is `final`. Otherwise there only with `bestEffort`."""
    ending: Literal["budget", "failed", "final", "aborted", "maxTurns"] = field("ending")
    best_effort: Literal[True] | None = field("bestEffort")
    """The model was stopped before it had finished, and `answer` is what it made of its work so far."""
    reason: str | None = field("reason")
    """Why the run did not end in `final`."""
    usage: Usage = field("usage", "Usage")
    """Of the agent, its sub-calls and its children, and of earlier attempts if it was resumed."""
    run_id: str = field("runId")
    skipped: list[Skipped] = field("skipped", "Skipped")
    """What the files hold that the context does not."""
    warnings: list[str] = field("warnings")
    """Each names a file whose text is garbled or incomplete."""


class AskResumeOptions(TypedDict, total=False):
    model: str | ModelChoiceOptions | None
    sub_model: str | ModelChoiceOptions | None
    base_url: str | None
    budget: BudgetOptions | None
    max_turns: int | None
    """Default: 30."""
    reveal: bool | None
    """With `pii` on, puts the real values in the answer. Default: it holds tokens, like a cell's result."""
    max_depth: int | None
    """How many levels of agents there may be. At the default of 1, `rlm_query` is a plain model call."""


class BudgetOptions(TypedDict, total=False):
    max_calls: int | None
    """Model calls of any kind."""
    max_sub_calls: int | None
    """Model calls other than the top agent's own turns. Default: 500."""
    max_tokens: int | None
    """Input and output tokens together."""
    max_cost_usd: float | None
    """Needs a price for every model that is called."""
    max_concurrent_calls: int | None
    """Model calls in flight at once. Further ones queue. Default: 8."""


class CallFinishedEvent(Record):
    _kind = ("type", "call.finished")
    type: Literal["call.finished"] = field("type")
    call_id: str = field("callId")
    outcome: OutcomeReturned | OutcomeFailed = field("outcome", "OutcomeReturned", "OutcomeFailed")
    duration_ms: float = field("durationMs")
    cancelled: Literal[True] | None = field("cancelled")
    """The cell ended or was stopped first, so `outcome` is not the tool's."""
    run_id: str = field("runId")
    at: float = field("at")


class CallInvokedEvent(Record):
    _kind = ("type", "call.invoked")
    type: Literal["call.invoked"] = field("type")
    call_id: str = field("callId")
    allowed_by: str | None = field("allowedBy")
    run_id: str = field("runId")
    at: float = field("at")


class CallStartedEvent(Record):
    _kind = ("type", "call.started")
    type: Literal["call.started"] = field("type")
    call_id: str = field("callId")
    """A call keeps its id when its cell is resumed."""
    cell_id: int | None = field("cellId")
    """Absent for an agent's own turns."""
    tool: str = field("tool")
    args: Any = field("args", read=_arguments)
    called_as: str | None = field("calledAs")
    """The name as the cell wrote it, if that is not `tool`."""
    raw: Literal[True] | None = field("raw")
    source: Literal["function", "model", "command", "mcp", "remote", "builtin"] | None = field("source")
    """Absent when there is no such tool."""
    model: str | None = field("model")
    """For a model's call, `PROVIDER/NAME`."""
    changing: Literal[True] | None = field("changing")
    repeatable: Literal[True] | None = field("repeatable")
    """The tool is read-only or idempotent, so a call whose outcome was lost can be made again."""
    replayed: Literal[True] | None = field("replayed")
    """An earlier record answered, and no tool ran."""
    run_id: str = field("runId")
    at: float = field("at")


class CallSummary(Record):
    id: str = field("id")
    tool: str = field("tool")
    outcome: Literal["budget", "failed", "timeout", "returned", "invalid_arguments", "unknown_tool", "denied", "outcome_unknown", "diverged"] = field("outcome")
    changing: bool = field("changing")
    """Whether the tool is one that may change something, that is, not read-only."""
    duration_ms: float = field("durationMs")
    bytes: int = field("bytes")
    """The size of what came back, as JSON."""


class Cell(Record):
    id: int | None = field("id")
    """Its number in its session, which no other step has. Absent if it was aborted in the queue."""
    status: Literal["ok", "error", "timeout", "aborted", "crashed", "suspended"] = field("status")
    """A `suspended` cell has not ended: it waits for answers to its `gates`, which `resume` gives."""
    stdout: str = field("stdout")
    """Head and tail within `maxOutputBytes`, with a marker that says how to read the rest."""
    stderr: str = field("stderr")
    truncated: bool = field("truncated")
    """Whether anything was cut."""
    repr: str | None = field("repr")
    """The last expression, cut as `stdout` is. Absent for `None` and `undefined`."""
    readable: CellReadable | None = field("readable", "CellReadable")
    """What `formatCell` uses in place of these fields, where that differs: the text as a terminal would show it, with\nrepeated lines folded and the words of HTML and Markdown displays put in. It is worked out before it is cut."""
    result: Any = field("result")
    """The variable `result` as JSON, if this cell assigned it."""
    final: Any = field("final")
    """The value given to `FINAL`, as JSON."""
    tagged: CellTagged | None = field("tagged", "CellTagged")
    """For a cell that was run with `encoding`: those two as tagged values, where JSON has lost something of them."""
    displays: list[Display] = field("displays", "Display")
    placements: list[Placement] | None = field("placements", "Placement")
    """Where each of `displays` belongs among the text. Absent if there are none."""
    error: CellError | None = field("error", "CellError")
    state: Literal["kept", "rolledBack", "restored", "lost"] = field("state")
    """What became of the variables. `rolledBack` is exactly as before this cell; `restored` is from a checkpoint."""
    notices: list[str] = field("notices")
    """Sentences for the model: what was restored or lost, and why."""
    duration_ms: float = field("durationMs")
    calls: list[CallSummary] = field("calls", "CallSummary")
    """The cell's tool calls, in the order they were made."""
    files: list[FileChange] = field("files", "FileChange")
    """The files that changed while it ran. Empty with `history: false`."""
    gates: list[Gate] | None = field("gates", "Gate")


class CellError(Record):
    name: str = field("name")
    message: str = field("message")
    traceback: str = field("traceback")


class CellFinishedEvent(Record):
    _kind = ("type", "cell.finished")
    type: Literal["cell.finished"] = field("type")
    cell_id: int = field("cellId")
    cell: Cell = field("cell", "Cell")
    skipped: Literal[True] | None = field("skipped")
    versions: dict[str, Any] | None = field("versions")
    variables: list[Variable] | None = field("variables", "Variable")
    """The first 200."""
    more_variables: int | None = field("moreVariables")
    """How many there are beyond those."""
    run_id: str = field("runId")
    at: float = field("at")


class CellOutputEvent(Record):
    _kind = ("type", "cell.output")
    type: Literal["cell.output"] = field("type")
    cell_id: int = field("cellId")
    stream: Literal["stdout", "stderr"] = field("stream")
    text: str = field("text")
    run_id: str = field("runId")
    at: float = field("at")


class CellReadable(Record):
    stdout: str | None = field("stdout")
    stderr: str | None = field("stderr")
    repr: str | None = field("repr")


class CellStartedEvent(Record):
    _kind = ("type", "cell.started")
    type: Literal["cell.started"] = field("type")
    cell_id: int = field("cellId")
    after: int | None = field("after")
    resumed: Literal[True] | None = field("resumed")
    resumes: str | None = field("resumes")
    code: str = field("code")
    language: Literal["python", "javascript", "typescript"] | None = field("language")
    """Only if the cell has its own."""
    globals: dict[str, Any] | None = field("globals")
    """The tools that it could call by a bare name."""
    tagged: list[str] | None = field("tagged")
    """The tools that take tagged values. Even empty, it also asks for `result` and `final` in that form."""
    key: str | None = field("key")
    """A digest of its key."""
    run_id: str = field("runId")
    at: float = field("at")


class CellTagged(Record):
    result: Any = field("result")
    final: Any = field("final")


class CellValuesEvent(Record):
    _kind = ("type", "cell.values")
    type: Literal["cell.values"] = field("type")
    cell_id: int = field("cellId")
    values: dict[str, list[str]] = field("values")
    run_id: str = field("runId")
    at: float = field("at")


class ClusterOptions(TypedDict, total=False):
    servers: str | Sequence[str] | None
    """NATS URLs, in a list or separated by commas. `tls://` insists on TLS."""
    sessions: Literal["workers", "local"] | None
    """`\"local\"` runs cells on this machine and uses only the tool hosts. Default: `\"workers\"`."""
    tool_hosts: Sequence[str] | None
    """The only tool hosts to use. Default: all that answer."""
    lease_ms: int | None
    """How long a worker, a tool host or this caller may be silent before it is given up. Default: 10,000."""
    files: bool | None
    """Whether a workspace's files travel through JetStream, so that workers need no shared file system. Default: false."""
    installs: bool | None
    """For a worker: whether cells may use `install_packages` there, once their caller has approved. Default: false."""
    replicas: int | None
    """How many NATS servers hold each bucket. Default: as it is, or 1 for a new one."""
    user: str | None
    pass_: str | None
    token: str | None
    creds_file: str | None
    """A NATS `.creds` file."""
    tls: ClusterTlsOptions | None
    """Insists on TLS."""


class ClusterTlsOptions(TypedDict, total=False):
    ca_file: str | None
    cert_file: str | None
    key_file: str | None


class CommandFinishedEvent(Record):
    _kind = ("type", "command.finished")
    type: Literal["command.finished"] = field("type")
    command_id: int = field("commandId")
    result: ExecResult = field("result", "ExecResult")
    run_id: str = field("runId")
    at: float = field("at")


class CommandOptions(TypedDict, total=False):
    input_schema: Mapping[str, Any] | None
    command: Sequence[str] | None
    """An argv, run without a shell. The arguments arrive as JSON on stdin."""
    timeout_ms: float | None
    """Default: 60,000. 0 is no limit."""
    description: str | None
    effects: Sequence[str] | None
    """What a call does to the world, such as `\"payment\"`. A tool with effects asks before each call."""
    read_only: bool | None
    idempotent: bool | None
    """Calling it twice with the same arguments is the same as calling it once."""
    cwd: StrPath | None
    """Default: the workspace."""
    env: Mapping[str, str | float | bool] | None
    """Added to `PATH`, `HOME` and the host's proxy, certificate, display and profile settings. Its other variables are not passed on."""
    env_file: StrPath | None
    """A file of further variables, in the format of `.env`."""


class CommandStartedEvent(Record):
    _kind = ("type", "command.started")
    type: Literal["command.started"] = field("type")
    command_id: int = field("commandId")
    argv: list[str] = field("argv")
    input: str | None = field("input")
    encoding: Literal["base64"] | None = field("encoding")
    timeout_ms: float | None = field("timeoutMs")
    """Default: `limits.timeoutMs`. 0 is no limit."""
    cwd: str | None = field("cwd")
    """Relative to the workspace, which is the default."""
    env: dict[str, str] | None = field("env")
    """Added to the variables that cells have."""
    run_id: str = field("runId")
    at: float = field("at")


class Display(Record):
    mime_type: str = field("mimeType")
    data: str = field("data")
    """Text as it is, binary data in base64."""


class Divergence(Record):
    cell_id: int = field("cellId")
    code: str = field("code")
    kind: Literal["call", "status", "result", "final"] = field("kind")
    expected: Any = field("expected")
    actual: Any = field("actual")
    message: str = field("message")


class ExecOptions(TypedDict, total=False):
    timeout_ms: float | None
    """Default: `limits.timeoutMs`. 0 is no limit."""
    cwd: StrPath | None
    """Relative to the workspace, which is the default."""
    env: Mapping[str, str] | None
    """Added to the variables that cells have."""
    stdout_encoding: Literal["base64"] | None
    """Gives `stdout` as bytes in base64, neither masked nor recorded. Default: it is read as UTF-8."""


class ExecResult(Record):
    status: Literal["timeout", "aborted", "exited"] = field("status")
    """Whether it ended by itself or was stopped. A reset or a close leaves it `aborted`."""
    exit_code: int = field("exitCode")
    """As a shell has it: 127 if there is no such program, 124 after a timeout, and 128 plus the number of a fatal signal."""
    stdout: str = field("stdout")
    """The head and tail, within 16 MiB."""
    stderr: str = field("stderr")
    truncated: bool = field("truncated")
    files: list[FileChange] = field("files", "FileChange")
    """The files that changed while it ran."""
    duration_ms: float = field("durationMs")


class FileChange(Record):
    path: str = field("path")
    """Relative to the workspace."""
    change: Literal["created", "modified", "deleted"] = field("change")


class FileInfo(Record):
    name: str = field("name")
    path: str = field("path")
    """Relative to the workspace."""
    type: Literal["file", "folder", "link", "other"] = field("type")
    size: int = field("size")
    """In bytes. 0 for all but a file."""
    modified_at: float = field("modifiedAt")
    """In ms since the epoch."""


class ForkOptions(TypedDict, total=False):
    name: str | None
    workspace: StrPath | None
    """A new or empty folder, which gets a copy of the files. Default: the two sessions share a workspace."""


class Gate(Record):
    id: str = field("id")
    tool: str = field("tool")
    args: dict[str, Any] = field("args", read=_arguments)
    effects: list[str] = field("effects")
    reason: str = field("reason")
    run_id: str = field("runId")
    workspace: str | None = field("workspace")
    """Absent for a gate of the first release."""
    session: str | None = field("session")
    """The session's name, if it has one."""
    following: int | None = field("following")
    """In a `.map`, how many calls of this tool come after this one."""
    reasked: Literal[True] | None = field("reasked")
    """The cell ran again and came out otherwise, as `reason` says, so no earlier yes or policy lets this call through."""
    single: Literal[True] | None = field("single")
    """A yes covers this call alone, whatever its scope."""
    expires_at: float | None = field("expiresAt")
    """In ms since the epoch. Absent if it does not expire."""


class GateClosedEvent(Record):
    _kind = ("type", "gate.closed")
    type: Literal["gate.closed"] = field("type")
    gate_id: str = field("gateId")
    decision: Literal["denied", "allowed", "withdrawn", "expired"] = field("decision")
    scope: Literal["cell", "session"] | None = field("scope")
    run_id: str = field("runId")
    at: float = field("at")


class GateOpenedEvent(Record):
    _kind = ("type", "gate.opened")
    type: Literal["gate.opened"] = field("type")
    call_id: str = field("callId")
    gate: Gate = field("gate", "Gate")
    run_id: str = field("runId")
    at: float = field("at")


class HistoryEntry(Record):
    id: str | int = field("id")
    """A number in the session, or a key for what only changed the workspace."""
    kind: Literal["cell", "undo", "redo", "resume", "restore", "outside", "set", "command", "start"] = field("kind")
    """`start` is listed only if it has a mark."""
    at: float = field("at")
    """In ms since the epoch."""
    code: str | None = field("code")
    """Up to 4,000 characters of a cell's or a command's."""
    files: list[FileChange] = field("files", "FileChange")
    undone: bool = field("undone")
    """Whether a cell was taken back, or an undo was."""
    marks: list[str] = field("marks")
    parent: int | None = field("parent")
    """For a cell, the one that it came after. `undo({ to })` takes that back to before this."""
    variables: HistoryEntryVariables | None = field("variables", "HistoryEntryVariables")
    """For a cell, how the variables from before and after it are held, if they still are. The present ones are `kept`."""
    cell_ids: list[int] | None = field("cellIds")
    """For an undo or a redo, as in its result."""
    other_ids: list[int] | None = field("otherIds")
    can_redo: bool | None = field("canRedo")
    """Whether this is the undo that `redo()` would take back."""


class HistoryEntryVariables(Record):
    before: Literal["kept", "rolledBack", "restored"] | None = field("before")
    after: Literal["kept", "rolledBack", "restored"] | None = field("after")


class Limits(Record):
    timeout_ms: float = field("timeoutMs")
    """How long a cell may run, not counting waits at gates and for models. 0 is no limit."""
    silence_ms: float = field("silenceMs")
    """How long a cell may go without output or a call. 0 is no limit."""
    grace_ms: float = field("graceMs")
    """How long an interrupted cell has to stop before it is killed."""
    memory_mb: int = field("memoryMb")
    """Memory of a session's processes together. 0 is no limit."""
    max_processes: int = field("maxProcesses")
    """Processes in a session. 0 is no limit."""
    max_output_bytes: int = field("maxOutputBytes")
    """What a result keeps of each of `stdout`, `stderr` and `repr`."""
    max_concurrent_calls: int = field("maxConcurrentCalls")
    """Tool calls of one session that run at once. Further ones queue."""
    max_calls_per_cell: int = field("maxCallsPerCell")
    """Calls that one cell may make. Further ones raise `budget`."""
    max_live_sessions: int = field("maxLiveSessions")
    """Named sessions with a live process. Beyond it the longest idle go to disk until their next cell."""
    idle_ms: float = field("idleMs")
    """How long a named session stays idle before it goes to disk. 0 is for ever."""
    gate_timeout_ms: float = field("gateTimeoutMs")
    """How long a gate stays open before its call is denied. 0 is for ever."""


class McpServerOauthOptions(TypedDict, total=False):
    client_id: str | None
    client_secret: str | None
    scope: str | None
    callback_port: int | None


class McpServerOptions(TypedDict, total=False):
    type: Literal["stdio", "http", "sse"] | None
    command: str | None
    args: Sequence[str] | None
    cwd: StrPath | None
    """Default: the workspace."""
    env: Mapping[str, str | float | bool] | None
    """Added to `PATH`, `HOME` and the host's proxy, certificate, display and profile settings. Its other variables are not passed on."""
    env_file: StrPath | None
    """A file of further variables, in the format of `.env`."""
    disabled: bool | None
    timeout_ms: float | None
    """How long a call may go without an answer or progress. Default: 60,000. 0 is no limit."""
    start_timeout_ms: float | None
    """How long the server has to start and list its tools. Default: 60,000. 0 is no limit."""
    url: str | None
    headers: Mapping[str, str | float | bool] | None
    oauth: McpServerOauthOptions | None
    """For `cellhost tools login`, where the authorization server does not register clients by itself."""


class ModelChoiceOptions(TypedDict, total=False):
    model: str | None
    base_url: str | None
    api_key: str | None
    """Default: the provider's usual environment variable."""
    context_tokens: int | None
    """The model's window. Default: the published one, if it is known."""
    max_output_tokens: int | None
    """The longest reply, thinking included. Default: 32,000, or less for a small window or budget."""
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None
    """How hard the model thinks. Not every model has every level. Default: the provider's."""
    temperature: float | None
    """Default: the provider's."""
    timeout_ms: float | None
    """How long one request may take, or 0 for no limit. Default: 30 minutes."""
    provider_options: Mapping[str, Mapping[str, Any]] | None
    """The AI SDK's options, under the provider's name: `{ \"openai\": { \"serviceTier\": \"flex\" } }`."""
    stream: bool | None
    """Whether replies are streamed. Default: true."""
    price: ModelChoicePriceOptions | None
    """Dollars for a million tokens. Default: the published price, if it is known."""


class ModelChoicePriceOptions(TypedDict, total=False):
    input: float | None
    output: float | None


class OpenLimitsOptions(TypedDict, total=False):
    timeout_ms: float | None
    silence_ms: float | None
    memory_mb: int | None
    """No more than the runtime's."""


class OpenOptions(TypedDict, total=False):
    language: Literal["python", "javascript", "typescript"] | None
    """Default: the named session's own, else Python."""
    name: str | None
    """Keeps the session on disk. Opening the name again continues it."""
    workspace: StrPath | None
    """Default: the runtime's."""
    policy: Mapping[str, Literal["allow", "ask", "deny"]] | Sequence[Mapping[str, Literal["allow", "ask", "deny"]]] | None
    """Applies on top of the runtime's policy, which it can tighten and never loosen. So does each of a list."""
    limits: OpenLimitsOptions | None
    """Default: the runtime's."""
    sandbox: SandboxOptions | None
    """Narrows the runtime's sandbox, and can never widen it."""
    budget: BudgetOptions | None
    """Applies on top of the runtime's budget: the lower of each cap holds."""
    client: str | None
    """The program that the session serves, for the lists of runs. `guardRetries` then also looks at clients' earlier runs."""


class OutcomeFailed(Record):
    _kind = ("kind", "failed")
    kind: Literal["failed"] = field("kind")
    code: Literal["budget", "failed", "timeout", "invalid_arguments", "unknown_tool", "denied", "outcome_unknown", "diverged"] = field("code")
    message: str = field("message")
    usage: Usage | None = field("usage", "Usage")


class OutcomeReturned(Record):
    _kind = ("kind", "returned")
    kind: Literal["returned"] = field("kind")
    value: Any = field("value")
    encoding: Literal["tagged", "json"] | None = field("encoding")
    """`value` is JSON text for the guest to parse, which keeps Python's large integers exact, or is a tagged value."""
    binary: Literal[True] | None = field("binary")
    """`value` holds MCP blocks with base64 in them, which the guest keeps out of what it prints."""
    warnings: list[str] | None = field("warnings")
    """Sentences that join the cell's notices."""
    usage: Usage | None = field("usage", "Usage")


class Placement(Record):
    line: int | None = field("line")
    """How many lines of `stdout` come before the display. Absent if it comes last, or where `stdout` was cut."""
    lines: int | None = field("lines")
    """Present if its plain text was printed too: how many lines of `stdout` that takes, from `line` on."""
    is_value: Literal[True] | None = field("isValue")
    """It is the rich form of the last expression, whose plain text is `repr`."""


class RedoOptions(TypedDict, total=False):
    dry_run: bool | None
    """Gives the plan and changes nothing."""
    plan_id: int | None
    """The `id` that a dry run gave. Nothing is done if the session has gone on since."""
    by: Literal["user", "model"] | None
    """Who asked. The next cell's result says that the `user` did, and does not repeat what the `model` has read."""


class Replay(Record):
    matched: bool = field("matched")
    """Whether every cell had the same calls, status, `result` and `final`."""
    divergence: Divergence | None = field("divergence", "Divergence")
    cells: int = field("cells")
    """How many cells matched."""
    warnings: list[str] = field("warnings")
    """Other output that differs."""
    run_id: str = field("runId")
    """The replay's own run."""


class ReplayOptions(TypedDict, total=False):
    workspace: StrPath | None
    """The files that the cells find. Default: the run's workspace as it is now, or for a cassette the runtime's."""
    in_place: bool | None
    """Works in that folder itself. Default: in a copy, which is then removed."""


class RestoreOptions(TypedDict, total=False):
    before: str | int | None
    """An entry's `id`, or a version's `key`. Default: the latest entry that changed the path."""
    dry_run: bool | None
    """Gives the plan and changes nothing."""
    by: Literal["user", "model"] | None
    """Who asked. The next cell's result says that the `user` did, and does not repeat what the `model` has read."""


class Restored(Record):
    files: list[FileChange] = field("files", "FileChange")
    """What it does to each file: undoing a deletion is `created`."""
    left: list[RestoredLeft] = field("left", "RestoredLeft")
    """Files that it leaves as they are."""
    notices: list[str] = field("notices")


class RestoredLeft(Record):
    path: str = field("path")
    reason: str = field("reason")


class ResumeOptions(TypedDict, total=False):
    answers: Mapping[str, bool | ApprovalOptions] | None
    """Answers to the cell's gates, by their ids."""
    timeout_ms: float | None
    """Default: `limits.timeoutMs`."""
    silence_ms: float | None
    """Default: `limits.silenceMs`."""


class RetentionOptions(TypedDict, total=False):
    days: float | None
    """Runs, named sessions and file history that have not been used for this long are removed."""
    max_mb: float | None
    """Beyond this size the oldest are removed, but not a cell that can be resumed."""


class RunFinishedEvent(Record):
    _kind = ("type", "run.finished")
    type: Literal["run.finished"] = field("type")
    ending: str | None = field("ending")
    answer: Any = field("answer")
    usage: Usage | None = field("usage", "Usage")
    """An agent's usage, with that of its children."""
    totals: RunTotals | None = field("totals", "RunTotals")
    run_id: str = field("runId")
    at: float = field("at")


class RunOptions(TypedDict, total=False):
    timeout_ms: float | None
    """Default: `limits.timeoutMs`."""
    silence_ms: float | None
    """Default: `limits.silenceMs`."""
    key: str | None
    """A key runs once. Given again, it joins its cell, resumes it if it was cut off, or gives its stored result."""
    guard_retries: bool | None
    """For code from a model, which sends a cell again if it got no result. The code of a cut-off cell resumes it, and code\nthat could repeat its effects is refused once, with what had been done."""
    language: Literal["python", "javascript", "typescript"] | None
    """`javascript` or `typescript`, in a session of either. Default: the session's."""


class RunStartedEvent(Record):
    _kind = ("type", "run.started")
    type: Literal["run.started"] = field("type")
    kind: Literal["session", "agent"] = field("kind")
    parent: str | None = field("parent")
    """The run that started this one."""
    name: str | None = field("name")
    """The session's name, if it has one."""
    language: Literal["python", "javascript", "typescript"] = field("language")
    workspace: str = field("workspace")
    seed: int | None = field("seed")
    """Seeds `random`, `Math.random` and Python's hashes."""
    after: int | None = field("after")
    """The step of the checkpoint that the run started from and has pinned."""
    step: int | None = field("step")
    """The number of the session's last step before it, if that is not `after`."""
    read: list[str] | None = field("read")
    """Further paths that its cells could read."""
    access: Access | None = field("access", "Access")
    """What `request_access` had granted the session in its earlier runs."""
    narrowed: RunStartedEventNarrowed | None = field("narrowed", "RunStartedEventNarrowed")
    """The session's own limits, without its variables, which `cellhost resume` applies again."""
    question: str | None = field("question")
    client: str | None = field("client")
    """The MCP client that the session serves."""
    work: str | None = field("work")
    """Ties an agent's attempts together: the id of the call that started a child, or of a resumed agent's first run."""
    agent: dict[str, Any] | None = field("agent")
    """The top agent's settings, which resuming it needs."""
    replays: str | None = field("replays")
    """The run that this one replays."""
    variables: list[Variable] | None = field("variables", "Variable")
    """The first 200."""
    more_variables: int | None = field("moreVariables")
    """How many there are beyond those."""
    run_id: str = field("runId")
    at: float = field("at")


class RunStartedEventNarrowed(Record):
    policy: dict[str, Literal["allow", "ask", "deny"]] | list[dict[str, Literal["allow", "ask", "deny"]]] | None = field("policy")
    tools: list[str] | None = field("tools")
    sandbox: RunStartedEventNarrowedSandbox | None = field("sandbox", "RunStartedEventNarrowedSandbox")


class RunStartedEventNarrowedSandbox(Record):
    backend: Literal["auto", "bubblewrap", "landlock", "sandbox-runtime"] | None = field("backend")
    read: list[str] | None = field("read")
    """Further paths that cells may read."""
    write: list[str] | None = field("write")
    """Further paths that cells may write."""
    network: bool | list[str] | None = field("network")
    """No network (the default), all of it, or these domains only."""


class RunTotals(Record):
    cells: int = field("cells")
    calls: int = field("calls")
    last_cell: Literal["running", "ok", "error", "timeout", "aborted", "crashed", "suspended"] | None = field("lastCell")
    """The status of the latest cell."""
    last_cell_at: float | None = field("lastCellAt")
    """When that began."""
    failed_cells: int | None = field("failedCells")
    """Cells that ended in an error, a timeout or a crash. The first release did not count them."""
    failed_calls: int | None = field("failedCalls")
    error: str | None = field("error")
    """The first failed cell's error, on one line."""
    usage: Usage | None = field("usage", "Usage")
    """What this run's own model calls consumed. Those answered from a record cost nothing."""


class RuntimeCheckpointsOptions(TypedDict, total=False):
    debounce_ms: float | None
    """The least time between two checkpoints of a named session. Default: 250."""
    timeout_ms: int | None
    """How long a restore may take. A save gets twice as long. Default: 30,000."""


class RuntimeHistoryOptions(TypedDict, total=False):
    cells: int | None
    """How many cells can be undone. Default: 20."""
    max_mb: float | None
    """The room for a workspace's earlier files. Beyond it the oldest history goes. Default: 2,048."""
    max_file_mb: float | None
    """A larger file has no copy: it comes back if deleted or replaced, and not if written to. Default: 1,024."""
    ignore: Sequence[str] | None
    """Further paths to leave out, as in a `.gitignore`."""
    spare: Sequence[str] | None
    """Paths that another program saves while cells run. An undo never overwrites or removes one."""


class RuntimeInfo(Record):
    version: str = field("version")
    """Of cellhost."""
    workspace: str = field("workspace")
    state_dir: str = field("stateDir")
    has_own_state_dir: bool = field("hasOwnStateDir")
    """Whether a `cellhost` command with no options and no variables would use another state folder."""
    limits: Limits = field("limits", "Limits")
    masks: bool = field("masks")
    """Whether it masks personal data or secrets."""
    protocol: int = field("protocol")
    max_message_bytes: int = field("maxMessageBytes")


class RuntimeLimitsOptions(TypedDict, total=False):
    timeout_ms: float | None
    """How long a cell may run, not counting waits at gates and for models. 0 is no limit."""
    silence_ms: float | None
    """How long a cell may go without output or a call. 0 is no limit."""
    grace_ms: float | None
    """How long an interrupted cell has to stop before it is killed."""
    memory_mb: int | None
    """Memory of a session's processes together. 0 is no limit."""
    max_processes: int | None
    """Processes in a session. 0 is no limit."""
    max_output_bytes: int | None
    """What a result keeps of each of `stdout`, `stderr` and `repr`."""
    max_concurrent_calls: int | None
    """Tool calls of one session that run at once. Further ones queue."""
    max_calls_per_cell: int | None
    """Calls that one cell may make. Further ones raise `budget`."""
    max_live_sessions: int | None
    """Named sessions with a live process. Beyond it the longest idle go to disk until their next cell."""
    idle_ms: float | None
    """How long a named session stays idle before it goes to disk. 0 is for ever."""
    gate_timeout_ms: float | None
    """How long a gate stays open before its call is denied. 0 is for ever."""


class RuntimeOptions(TypedDict, total=False):
    python: StrPath | None
    """Default: `$VIRTUAL_ENV`, then the workspace's `.venv`, `python3` and uv."""
    model: str | ModelChoiceOptions | None
    """Drives agents, and answers `llm_query` unless there is a `subModel`."""
    workspace: StrPath | None
    """The guest's working folder and the only host folder it may write. Default: the current folder."""
    state_dir: StrPath | None
    """Where sessions and runs are kept. Default: `$CELLHOST_STATE_DIR`, else the XDG state folder."""
    sandbox: RuntimeSandboxOptions | Literal[False] | None
    """Only `false` runs cells unconfined."""
    limits: RuntimeLimitsOptions | None
    mcp_servers: Mapping[str, McpServerOptions] | None
    commands: Mapping[str, CommandOptions] | None
    toolbox_dir: StrPath | None
    """A folder of `.py`, `.js` and `.ts` files whose functions every cell can call."""
    policy: Mapping[str, Literal["allow", "ask", "deny"]] | None
    pii: bool | RuntimePiiOptions | None
    secrets: Sequence[str] | None
    """Values to redact from tools' results, cells' output and the record, besides those found in the options."""
    retention: RetentionOptions | None
    """Prunes the state folder at the start and then every hour. Absent: nothing is pruned."""
    rollback: bool | None
    """Whether a session goes back to its state before a cell that crashed or had to be killed. Default: true."""
    history: RuntimeHistoryOptions | Literal[False] | None
    """What `undo` can go back to. Only `false` switches it off."""
    checkpoints: RuntimeCheckpointsOptions | None
    pool: RuntimePoolOptions | None
    """Guests started ahead of need. Each serves one session and is never reused."""
    cluster: ClusterOptions | None
    """NATS, for workers and tool hosts on other machines. Absent: everything runs here."""
    sub_model: str | ModelChoiceOptions | None
    """Answers `llm_query` and drives child agents. Default: `model`."""
    base_url: str | None
    """Where `openai-compatible/…` models are served. If there are none, it replaces the address of `model`'s provider."""
    budget: BudgetOptions | None
    """What each session, or each agent with all its children, may spend on models."""
    agents: Mapping[str, AgentProfileOptions] | None
    """Profiles that `ask` picks by name."""


class RuntimePiiOptions(TypedDict, total=False):
    patterns: Mapping[str, str] | None
    """Further kinds to mask: a label for the token, and a regular expression."""
    tokens_only: Sequence[str] | None
    """Tools that are given tokens in place of real values, named as in `policy`."""


class RuntimePoolOptions(TypedDict, total=False):
    size: int | None
    preload: Sequence[str] | None
    language: Literal["python", "javascript", "typescript"] | None


class RuntimeSandboxOptions(TypedDict, total=False):
    backend: Literal["auto", "bubblewrap", "landlock", "sandbox-runtime"] | None
    read: Sequence[StrPath] | None
    """Further paths that cells may read."""
    write: Sequence[StrPath] | None
    """Further paths that cells may write."""
    network: bool | Sequence[str] | None
    """No network (the default), all of it, or these domains only."""
    env: Mapping[str, str | float | bool] | None
    """Variables that cells see. The host's own are never passed on."""


class SandboxOptions(TypedDict, total=False):
    backend: Literal["auto", "bubblewrap", "landlock", "sandbox-runtime"] | None
    read: Sequence[StrPath] | None
    """Further paths that cells may read."""
    write: Sequence[StrPath] | None
    """Further paths that cells may write."""
    network: bool | Sequence[str] | None
    """No network (the default), all of it, or these domains only."""
    env: Mapping[str, str | float | bool] | None
    """Variables that cells see. The host's own are never passed on."""


class ServerHealth(Record):
    name: str = field("name")
    state: Literal["starting", "ready", "failed"] = field("state")
    """A server that has `failed` is tried again on its next use."""
    tools: int = field("tools")
    error: str | None = field("error")
    instructions: str | None = field("instructions")
    """What the server wants a model to know."""
    warnings: list[str] = field("warnings")
    """What was odd about its tools or its output."""


class SessionInfo(Record):
    name: str = field("name")
    language: Literal["python", "javascript", "typescript"] = field("language")
    open: bool = field("open")
    """Whether some process has it open."""
    bytes: int = field("bytes")
    """What it takes on disk."""
    saved_at: float | None = field("savedAt")
    """In ms since the epoch. Absent if it has no checkpoint yet."""


class SessionMarkedEvent(Record):
    _kind = ("type", "session.marked")
    type: Literal["session.marked"] = field("type")
    name: str = field("name")
    run_id: str = field("runId")
    at: float = field("at")


class SessionResetEvent(Record):
    _kind = ("type", "session.reset")
    type: Literal["session.reset"] = field("type")
    run_id: str = field("runId")
    at: float = field("at")


class SessionRestoredEvent(Record):
    _kind = ("type", "session.restored")
    type: Literal["session.restored"] = field("type")
    path: str = field("path")
    by: Literal["user", "model"] | None = field("by")
    """Who asked. The next cell's result says that the `user` did, and does not repeat what the `model` has read."""
    files: list[FileChange] = field("files", "FileChange")
    """What it does to each file: undoing a deletion is `created`."""
    left: list[SessionRestoredEventLeft] = field("left", "SessionRestoredEventLeft")
    """Files that it leaves as they are."""
    notices: list[str] = field("notices")
    run_id: str = field("runId")
    at: float = field("at")


class SessionRestoredEventLeft(Record):
    path: str = field("path")
    reason: str = field("reason")


class SessionUndoneEvent(Record):
    _kind = ("type", "session.undone")
    type: Literal["session.undone"] = field("type")
    redo: Literal[True] | None = field("redo")
    to: str | int | None = field("to")
    """In place of `cells`: goes to a mark, or to the state after the cell with this id, even an undone one."""
    only: Literal["files", "variables"] | None = field("only")
    """Leaves the other as it is."""
    paths: list[str] | None = field("paths")
    """Takes back only these files and folders, and leaves the variables."""
    force: bool | None = field("force")
    """Also takes back paths that have changed since, or that another session may have changed. What they had is kept."""
    plan_id: int | None = field("planId")
    """The `id` that a dry run gave. Nothing is done if the session has gone on since."""
    by: Literal["user", "model"] | None = field("by")
    """Who asked. The next cell's result says that the `user` did, and does not repeat what the `model` has read."""
    id: int = field("id")
    """The number of its own entry in history."""
    state: Literal["kept", "rolledBack", "restored"] = field("state")
    """`rolledBack` is exact; with `restored` the notices name what did not go back."""
    cell_ids: list[int] = field("cellIds")
    """The cells that it takes back, or that a redo brings back, oldest first."""
    other_ids: list[int] | None = field("otherIds")
    """The undone cells that an undo brings back on its way, or that a redo takes back again."""
    files: list[FileChange] = field("files", "FileChange")
    """What it does to each file: undoing a deletion is `created`."""
    left: list[SessionUndoneEventLeft] = field("left", "SessionUndoneEventLeft")
    """Files that it leaves as they are."""
    notices: list[str] = field("notices")
    variables: list[Variable] | None = field("variables", "Variable")
    """The first 200."""
    more_variables: int | None = field("moreVariables")
    """How many there are beyond those."""
    run_id: str = field("runId")
    at: float = field("at")


class SessionUndoneEventLeft(Record):
    path: str = field("path")
    reason: str = field("reason")


class Skipped(Record):
    path: str = field("path")
    reason: str = field("reason")


class SkippedOptions(TypedDict, total=False):
    path: str | None
    reason: str | None


class Undo(Record):
    id: int = field("id")
    """The number of its own entry in history."""
    state: Literal["kept", "rolledBack", "restored"] = field("state")
    """`rolledBack` is exact; with `restored` the notices name what did not go back."""
    cell_ids: list[int] = field("cellIds")
    """The cells that it takes back, or that a redo brings back, oldest first."""
    other_ids: list[int] | None = field("otherIds")
    """The undone cells that an undo brings back on its way, or that a redo takes back again."""
    files: list[FileChange] = field("files", "FileChange")
    """What it does to each file: undoing a deletion is `created`."""
    left: list[UndoLeft] = field("left", "UndoLeft")
    """Files that it leaves as they are."""
    notices: list[str] = field("notices")


class UndoLeft(Record):
    path: str = field("path")
    reason: str = field("reason")


class UndoOptions(TypedDict, total=False):
    cells: int | None
    """How many cells to take back. A `set` counts as one. Default: 1."""
    to: str | int | None
    """In place of `cells`: goes to a mark, or to the state after the cell with this id, even an undone one."""
    only: Literal["files", "variables"] | None
    """Leaves the other as it is."""
    paths: Sequence[StrPath] | None
    """Takes back only these files and folders, and leaves the variables."""
    force: bool | None
    """Also takes back paths that have changed since, or that another session may have changed. What they had is kept."""
    dry_run: bool | None
    """Gives the plan and changes nothing."""
    plan_id: int | None
    """The `id` that a dry run gave. Nothing is done if the session has gone on since."""
    by: Literal["user", "model"] | None
    """Who asked. The next cell's result says that the `user` did, and does not repeat what the `model` has read."""


class Unfinished(Record):
    run_id: str = field("runId")
    """The run that last attempted it."""
    cell_id: int = field("cellId")
    code: str = field("code")
    calls: list[UnfinishedCalls] = field("calls", "UnfinishedCalls")
    """A `running` call had reached its tool. A `waiting` one, at a gate or in the queue, had not."""
    gates: list[Gate] = field("gates", "Gate")
    """The gates that `resume` can answer."""
    resumable: bool = field("resumable")
    reason: str | None = field("reason")
    """Why it is not resumable."""


class UnfinishedCalls(Record):
    tool: str = field("tool")
    args: Any = field("args", read=_arguments)
    state: Literal["finished", "running", "waiting"] = field("state")


class Usage(Record):
    calls: int = field("calls")
    input_tokens: int = field("inputTokens")
    output_tokens: int = field("outputTokens")
    cached_input_tokens: int = field("cachedInputTokens")
    cost_usd: float | None = field("costUsd")
    """Absent when the model's price is not known."""


class Variable(Record):
    name: str = field("name")
    type: str = field("type")
    """The type and, where it has one, the size: `list[3]`, `DataFrame[200000x4]`. Never the contents."""


class VariableSetEvent(Record):
    _kind = ("type", "variable.set")
    type: Literal["variable.set"] = field("type")
    name: str = field("name")
    value: Any = field("value")
    encoding: Literal["base64", "tagged"] | None = field("encoding")
    variables: list[Variable] | None = field("variables", "Variable")
    """The first 200."""
    more_variables: int | None = field("moreVariables")
    """How many there are beyond those."""
    run_id: str = field("runId")
    at: float = field("at")


class Version(Record):
    key: str = field("key")
    """Unique in the workspace."""
    id: int | None = field("id")
    """The entry's number in its session. A resume has that of its cell, and a restore has none."""
    kind: Literal["cell", "undo", "redo", "resume", "restore", "sync", "outside"] = field("kind")
    at: float = field("at")
    """In ms since the epoch."""
    change: Literal["created", "modified", "deleted"] = field("change")
    """What the entry did to the path."""


AgentEvent = AgentStartedEvent | AgentTurnEvent | AgentCellEvent | AgentSubCallsEvent | AgentCorrectionEvent | AgentCompactedEvent | AgentFinishedEvent | AgentLoadedEvent | AgentWaitingEvent | AgentRetryEvent | AgentSpendEvent
RunEvent = RunStartedEvent | CellStartedEvent | CellOutputEvent | CellValuesEvent | CellFinishedEvent | VariableSetEvent | SessionResetEvent | SessionUndoneEvent | SessionRestoredEvent | SessionMarkedEvent | CommandStartedEvent | CommandFinishedEvent | CallStartedEvent | CallInvokedEvent | CallFinishedEvent | GateOpenedEvent | GateClosedEvent | RunFinishedEvent
Approval = bool | ApprovalOptions
ApprovalScope = Literal["cell", "session"]

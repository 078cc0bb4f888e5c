/**
 * A cell's global functions that the host answers, with their parameters in positional order. Each becomes a call
 * with `global: true`.
 */
export const HOST_FUNCTIONS: Record<string, string[]> = {
  search_tools: ["query", "detail", "limit"],
  describe_tool: ["name"],
  read_output: ["id", "offset", "limit"],
  list_skills: [],
  install_packages: ["names", "from_file"],
  request_access: ["read", "write", "network", "reason"],
  open_port: ["port"],
  llm_query: ["prompt", "model", "max_tokens", "schema", "images"],
  rlm_query: ["prompt", "context", "model"],
};

/** What `help` says of the global functions that have no entry as a tool or in the toolbox. */
export const FUNCTION_HELP: Record<string, [parameters: string, description: string]> = {
  FINAL: ["value", "Gives the final answer and ends the cell. The first one executed stands."],
  FINAL_VAR: ["name", "Gives the variable of this name, in quotes, as the final answer."],
  SHOW_VARS: ["", "Lists the variables with their types."],
  repl_get: ["name, default", "The variable of this name, or the default."],
  repl_set: ["name, value", "Sets the variable of this name."],
  display: ["x", "Shows an image, plot or table, or the image or PDF at a path."],
  read_output: ["id, offset, limit", "Pages through output that was cut, in bytes. The marker in it gives the id."],
  save_skill: ["fn, description", "Keeps a function, with the imports and helpers that it uses, for later sessions."],
  list_skills: ["", "Lists the saved functions."],
  load_skill: ["name", "Defines a saved function in this session."],
  llm_query_batched: [
    "prompts, model, max_tokens, schema, images",
    "Asks the sub-model every prompt at once, and gives the answers in order. If some fail it raises, and the " +
      "variable partial_answers keeps the rest. images has an image, or a list of them, for each prompt.",
  ],
  rlm_query_batched: [
    "prompts, model, contexts",
    "Calls rlm_query for every prompt, each with its own item of contexts, and gives the answers in order.",
  ],
  chunk_context: [
    "size, overlap=0, source",
    "Cuts context, or source, into texts of at most size characters, at line ends where it can. Each starts with " +
      "its file's name. The default size fits an agent's sub-model, and is otherwise 100,000.",
  ],
  search_context: [
    "pattern, window=100, limit=20, source",
    "Finds a regular expression in context, or source. Each match has key, line, offset and text. A string " +
      "ignores case. It says so when there are more than limit, and limit=None (null) gives all.",
  ],
};

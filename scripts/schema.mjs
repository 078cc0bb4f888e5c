// Makes config.schema.json, protocol.schema.json and the rules for what only a program can pass, from TypeScript types.
// In what cellhost is given, a string is not empty, and a number is at least 0, and within a timer's range if its name ends in Ms. JSDoc tags say
// the rest, of a property or of the items in it:
//   @integer [MIN [MAX]]   @mayBeEmpty   @unbounded   @minItems   @types TYPE…   @library (not for a config file)
import { mkdirSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { writeReference } from "./api-reference.mjs";
import { writePythonTypes } from "./python-types.mjs";

const ts = createRequire(import.meta.url)("typescript");
const ROOT = "scripts/option-types.ts";
const DEFINITIONS = { McpServerOptions: "server", AgentProfile: "agent", ModelChoice: "model" };
const LIBRARY_TYPES = ["function", "RegExp", "SdkModel", "AbortSignal"];

export function writeSchemas() {
  const settings = { lib: ["es5"], types: [], module: "nodenext", allowImportingTsExtensions: true };
  const program = ts.createProgram([ROOT], ts.convertCompilerOptionsFromJson({ ...settings, strict: false }).options);
  const checker = program.getTypeChecker();
  const declared = (name) =>
    checker.getTypeAtLocation(program.getSourceFile(ROOT).statements.find((it) => it.name?.text === name));
  const all = declared("Options");

  const library = schemaOf(checker, all, true);
  const { properties, definitions } = schemaOf(checker, all, false);
  const config = {
    $schema: "http://json-schema.org/draft-07/schema#",
    title: "cellhost config",
    allowComments: true,
    allowTrailingCommas: true,
    ...properties.runtime,
    properties: {
      $schema: { type: "string" },
      version: { enum: [1], description: "The version of this format." },
      ...properties.runtime.properties,
    },
    definitions,
  };
  // What loadConfig gives may be passed on as it is.
  Object.assign(library.properties.runtime.properties, { $schema: {}, version: {} });
  mkdirSync("dist", { recursive: true });
  writeFileSync("dist/options.schema.json", JSON.stringify(library));
  writeFileSync("config.schema.json", `${JSON.stringify(config, null, 2)}\n`);

  const protocol = { $schema: config.$schema, title: "cellhost serve", version: declared("Version").value };
  Object.assign(protocol, protocolSchemaOf(checker, declared("Protocol")));
  writeFileSync("protocol.schema.json", `${JSON.stringify(protocol, null, 1)}\n`);
  writeReference(protocol);
  writePythonTypes(
    protocol,
    declared("ErrorCode")
      .types.map(({ value }) => value)
      .sort(),
  );
}

/** Each method has its `params` and its `result`. What cellhost gives out may gain fields, and has no limits to keep to. */
function protocolSchemaOf(checker, root) {
  const definitions = {};
  const [given, taken] = [false, true].map((isInput) => rulesOf(checker, { definitions, namesAll: true, isInput }));
  const section = (symbol) => {
    const [paramsOf, resultOf] = symbol.name === "requests" ? [taken, given] : [given, given];
    const methods = checker
      .getTypeOfSymbol(symbol)
      .getProperties()
      .map((method) => {
        const [signature] = checker.getTypeOfSymbol(method).getCallSignatures();
        const returned = signature.getReturnType();
        const result = returned.flags & ts.TypeFlags.Void ? undefined : resultOf.ruleOf(returned, {});
        const params = paramsOf.objectRule(checker.getTypeOfSymbol(signature.parameters[0]));
        const description = ts.displayPartsToString(method.getDocumentationComment(checker)) || undefined;
        return [method.name, { type: "object", description, properties: { params, result } }];
      });
    return [symbol.name, { type: "object", properties: Object.fromEntries(methods) }];
  };
  return { type: "object", properties: Object.fromEntries(root.getProperties().map(section)), definitions };
}

function schemaOf(checker, root, library) {
  const definitions = {};
  return { ...rulesOf(checker, { definitions, library, isInput: true }).objectRule(root), definitions };
}

function rulesOf(checker, { definitions, library, namesAll, isInput }) {
  const is = (type, flag) => Boolean(type.flags & ts.TypeFlags[flag]);
  const allowed = (rule) => library || !LIBRARY_TYPES.includes(rule.type);

  function ruleOf(type, tags) {
    if (tags.types && type.isUnion()) return { type: tags.types };
    const symbol = type.aliasSymbol ?? type.symbol;
    if (symbol?.name === "Json") return {};
    const name = namesAll ? ownName(type, symbol) : DEFINITIONS[symbol?.name];
    if (!name) return type.isUnion() ? unionRule(type.types, tags) : plainRule(type, tags);
    definitions[name] ??= type.isUnion() ? unionRule(type.types, {}) : plainRule(type, {});
    return { $ref: `#/definitions/${name}` };
  }

  /** Only what our own files export has a definition. */
  function ownName(type, symbol) {
    const isExported = symbol?.declarations?.some(
      (it) => it.getSourceFile().fileName.includes("src/") && ts.getCombinedModifierFlags(it) & ts.ModifierFlags.Export,
    );
    const isPlain =
      type.aliasTypeArguments || type.typeArguments?.length || ["JsonObject", ...LIBRARY_TYPES].includes(symbol?.name);
    return isExported && !isPlain ? symbol.name : undefined;
  }

  function unionRule(types, tags) {
    const merged = new Map();
    for (const rule of types.map((type) => plainRule(type, tags)).filter(allowed)) {
      const key = rule.properties && !isInput ? rule : rule.type;
      merged.set(key, merge(merged.get(key), rule));
    }
    if (merged.get("boolean")?.enum.length === 2) merged.set("boolean", { type: "boolean" });
    // A model is an object too, so it must be tried first. A lone value reads best at the end of a message.
    const rank = (rule) => (rule.type === "SdkModel" ? -1 : Number("enum" in rule));
    const rules = [...merged.values()].sort((a, b) => rank(a) - rank(b));
    return rules.length === 1 ? rules[0] : { anyOf: rules };
  }

  function plainRule(type, tags) {
    const name = type.aliasSymbol?.name ?? type.symbol?.name;
    const value = checker.isArrayType(type) ? checker.getTypeArguments(type)[0] : type.getStringIndexType();
    if (name === "JsonObject") return { type: "object" };
    if (checker.isArrayType(type)) return { type: "array", minItems: tags.minItems && 1, items: ruleOf(value, tags) };
    if (value && is(value, "Never")) return objectRule(type);
    if (value && !is(type, "Any")) return { type: "object", additionalProperties: ruleOf(value, tags) };
    if (tags.types) return { type: tags.types };
    if (LIBRARY_TYPES.includes(name)) return { type: name };
    if (is(type, "Any") || is(type, "Unknown")) return {};
    if (is(type, "BooleanLiteral")) return { type: "boolean", enum: [type.intrinsicName === "true"] };
    if (is(type, "StringLiteral")) return { type: "string", enum: [type.value] };
    if (!isInput && (is(type, "String") || is(type, "Number")))
      return { type: tags.integer && is(type, "Number") ? "integer" : type.intrinsicName };
    if (is(type, "String")) return { type: "string", minLength: tags.mayBeEmpty ? undefined : 1 };
    if (is(type, "Number")) {
      const [minimum = 0, maximum = tags.duration && 2 ** 31 - 1] = (tags.integer ?? []).map(Number);
      return { type: tags.integer ? "integer" : "number", minimum, maximum };
    }
    return type.getCallSignatures().length > 0 ? { type: "function" } : objectRule(type);
  }

  function objectRule(type) {
    const rule = { type: "object", additionalProperties: isInput ? false : undefined, properties: {} };
    for (const property of type.getProperties()) {
      const words = ({ text }) => ts.displayPartsToString(text).split(" ").filter(Boolean);
      const tags = Object.fromEntries(property.getJsDocTags(checker).map((tag) => [tag.name, words(tag)]));
      if (tags.library && !library) continue;
      if (property.name.endsWith("Ms") && !tags.integer && !tags.unbounded) tags.duration = true;
      const inner = ruleOf(checker.getTypeOfSymbol(property), tags);
      if (!allowed(inner)) continue;
      const description = library ? "" : ts.displayPartsToString(property.getDocumentationComment(checker));
      rule.properties[property.name] = { ...inner, ...(description && { description }) };
      if (!(property.flags & ts.SymbolFlags.Optional)) rule.required = [...(rule.required ?? []), property.name];
    }
    return rule;
  }

  return { ruleOf, objectRule };
}

/** One rule for two branches of the same type. Which keys go together is for the code to check. */
function merge(first, second) {
  if (first?.enum) return { ...first, enum: [...first.enum, ...second.enum] };
  if (!first?.properties) return second;
  const properties = { ...first.properties };
  for (const [key, rule] of Object.entries(second.properties)) {
    properties[key] = rule.enum ? merge(properties[key], rule) : rule;
  }
  return { ...first, properties, required: undefined };
}

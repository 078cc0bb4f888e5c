// Works out which names each piece of code declares and uses. `this`, `arguments`, `super` and `#private` names count
// as names too, since a function that takes one from outside depends on its surroundings in the same way.
import type { AnyNode, Program, Statement } from "acorn";

export interface Scope {
  node: AnyNode;
  parent?: Scope;
  /** `function` also stands for a class's field initialiser or static block. */
  kind: "program" | "function" | "class" | "block";
  strict: boolean;
  declared: Set<string>;
  /** The names used here or further in that are declared further out, and whether they are assigned. */
  free: Map<string, boolean>;
  /** Of the names declared here, those that an inner function uses, and those that change. */
  captured: Set<string>;
  reassigned: Set<string>;
}

export interface Analysis {
  top: Scope;
  scopes: Scope[];
  /** Every `var`, `await`, `for await`, `import()`, `import.meta`, and call or `new` without arguments. */
  notable: { node: AnyNode; parent: AnyNode; owner: AnyNode; topLevel: boolean }[];
}

export function analyse(program: Program): Analysis {
  const walker = new Walker();
  const top = walker.open(program, undefined, "program");
  walker.children(program, top);
  for (const use of walker.uses) resolve(use);
  return { top, scopes: walker.scopes, notable: walker.notable };
}

/** The names that a pattern binds. */
export function boundNames(pattern: AnyNode | null): string[] {
  switch (pattern?.type) {
    case "Identifier":
      return [pattern.name];
    case "ParenthesizedExpression":
      return boundNames(pattern.expression);
    case "ObjectPattern":
      return pattern.properties.flatMap((entry) => boundNames(entry.type === "Property" ? entry.value : entry));
    case "ArrayPattern":
      return pattern.elements.flatMap(boundNames);
    case "AssignmentPattern":
      return boundNames(pattern.left);
    case "RestElement":
      return boundNames(pattern.argument);
    case "VariableDeclaration":
      return pattern.declarations.flatMap(({ id }) => boundNames(id));
    case "FunctionDeclaration":
    case "ClassDeclaration":
      return boundNames(pattern.id);
    default:
      return [];
  }
}

function directives(body: AnyNode[]): (Statement & { directive: string })[] {
  return body.filter((node) => "directive" in node) as (Statement & { directive: string })[];
}

interface Use {
  name: string;
  scope: Scope;
  assigns: boolean;
}

function resolve({ name, scope: from, assigns }: Use): void {
  let crossed = false;
  for (let scope: Scope | undefined = from; scope; scope = scope.parent) {
    if (scope.declared.has(name)) {
      if (crossed) scope.captured.add(name);
      // The `i++` of a loop changes the next round's copy, not the one that a closure holds.
      if (assigns && !(scope === from && scope.node.type === "ForStatement")) scope.reassigned.add(name);
      return;
    }
    if (assigns || !scope.free.has(name)) scope.free.set(name, assigns);
    crossed ||= scope.kind !== "block";
  }
}

class Walker {
  readonly scopes: Scope[] = [];
  readonly uses: Use[] = [];
  readonly notable: Analysis["notable"] = [];

  open(node: AnyNode, parent: Scope | undefined, kind: Scope["kind"], names: string[] = []): Scope {
    const body = node.type === "Program" ? node : kind === "function" && "params" in node ? node.body : undefined;
    const prologue = body?.type === "Program" || body?.type === "BlockStatement" ? directives(body.body) : [];
    const strict = parent?.strict || kind === "class" || prologue.some(({ directive }) => directive === "use strict");
    const scope: Scope = {
      ...{ node, parent, kind, strict },
      ...{ declared: new Set(names), free: new Map(), captured: new Set(), reassigned: new Set() },
    };
    this.scopes.push(scope);
    return scope;
  }

  children(node: AnyNode, scope: Scope, skip?: string): void {
    for (const [key, value] of Object.entries(node)) {
      if (key === skip || typeof value !== "object") continue;
      for (const child of Array.isArray(value) ? value : [value]) if (child?.type) this.visit(child, scope, node);
    }
  }

  private use(names: string[], scope: Scope, assigns = false): void {
    for (const name of names) this.uses.push({ name, scope, assigns });
  }

  private note(node: AnyNode, scope: Scope, parent: AnyNode): void {
    const { node: owner, kind } = functionOf(scope);
    this.notable.push({ node, parent, owner, topLevel: kind === "program" });
  }

  private visit(node: AnyNode, scope: Scope, parent: AnyNode): void {
    let inner = scope;
    let skip: string | undefined;
    switch (node.type) {
      case "Identifier":
        this.use([node.name], scope);
        return;
      case "PrivateIdentifier":
        this.use([`#${node.name}`], scope);
        return;
      case "ThisExpression":
      case "Super":
        this.use(node.type === "Super" ? ["this", "super"] : ["this"], scope);
        return;
      case "MetaProperty":
        if (node.meta.name === "new") this.use(["this"], scope);
        else this.note(node, scope, parent);
        return;
      case "ImportDeclaration":
      case "BreakStatement":
      case "ContinueStatement":
        return;
      case "LabeledStatement":
        skip = "label";
        break;
      case "MemberExpression":
        if (!node.computed && node.property.type === "Identifier") skip = "property";
        break;
      case "Property":
      case "MethodDefinition":
        if (!node.computed) skip = "key";
        break;
      case "PropertyDefinition":
        if (node.computed) this.visit(node.key, scope, node);
        if (node.value) this.visit(node.value, this.open(node, scope, "function", ["this"]), node);
        return;
      case "StaticBlock":
        inner = this.open(node, scope, "function", ["this"]);
        break;
      case "FunctionDeclaration":
      case "FunctionExpression":
      case "ArrowFunctionExpression": {
        for (const name of boundNames(node)) scope.declared.add(name);
        const names = node.params.flatMap(boundNames);
        if (node.type !== "ArrowFunctionExpression") names.push("this", "arguments");
        if (node.type === "FunctionExpression" && node.id) names.push(node.id.name);
        inner = this.open(node, scope, "function", names);
        for (const param of node.params) this.visit(param, inner, node);
        if (node.body.type === "BlockStatement") this.children(node.body, inner);
        else this.visit(node.body, inner, node);
        return;
      }
      case "ClassDeclaration":
      case "ClassExpression": {
        for (const name of boundNames(node)) scope.declared.add(name);
        const keys = node.body.body.flatMap((member) => ("key" in member ? member.key : []));
        const privates = keys.flatMap((key) => (key.type === "PrivateIdentifier" ? `#${key.name}` : []));
        inner = this.open(node, scope, "class", ["super", ...boundNames(node.id ?? null), ...privates]);
        break;
      }
      case "VariableDeclaration": {
        const home = node.kind === "var" ? functionOf(scope) : scope;
        for (const name of boundNames(node)) home.declared.add(name);
        if (node.kind !== "var") break;
        this.use(boundNames(node), scope, true);
        this.note(node, scope, parent);
        break;
      }
      case "AssignmentExpression":
      case "UpdateExpression":
        this.use(boundNames("left" in node ? node.left : node.argument), scope, true);
        break;
      case "ForInStatement":
      case "ForOfStatement":
        if (node.left.type !== "VariableDeclaration") this.use(boundNames(node.left), scope, true);
        if ("await" in node && node.await) this.note(node, scope, parent);
        inner = this.open(node, scope, "block");
        break;
      case "ForStatement":
        inner = this.open(node, scope, "block");
        this.visit(node.body, this.open(node.body, inner, "block"), node);
        skip = "body";
        break;
      case "CatchClause":
        inner = this.open(node, scope, "block", boundNames(node.param ?? null));
        break;
      case "BlockStatement":
      case "SwitchStatement":
        inner = this.open(node, scope, "block");
        break;
      case "CallExpression":
      case "NewExpression":
        if (node.arguments.length === 0) this.note(node, scope, parent);
        break;
      case "AwaitExpression":
      case "ImportExpression":
        this.note(node, scope, parent);
        break;
    }
    this.children(node, inner, skip);
  }
}

export function functionOf(scope: Scope): Scope {
  return scope.parent && scope.kind !== "function" ? functionOf(scope.parent) : scope;
}

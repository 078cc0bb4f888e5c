"""Compiles a cell as one unit. It changes the tree and never valid text, so strings and line numbers stay true."""

from __future__ import annotations
import __future__

import ast
import sys
from types import CodeType

from . import sources

# Compiled code calls these, which the cell module puts in `builtins`.
LAST_VALUE = "__cellhost_last_value__"
RESULT_ASSIGNED = "__cellhost_result_assigned__"
# These can start a line that is valid Python and yet is meant for a shell, such as `ls -l`.
COMMANDS = ("ls", "cat", "cp", "mv", "rm", "mkdir", "rmdir", "cd", "pwd", "who", "whos")

_flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT


def compile_cell(code: str, filename: str) -> CodeType:
    global _flags
    code, tree = _read(code, filename)
    last = tree.body[-1] if tree.body else None
    if isinstance(last, ast.Expr) and not _ends_in_semicolon(code, last):
        last.value = _call(LAST_VALUE, last.value, [last.value])
    if "result" in code:
        _MarkResult().visit(tree)
    if sys.version_info < (3, 11) and "try" in code:
        _let_interrupts_in(tree)
    compiled = compile(tree, filename, "exec", _flags, dont_inherit=True)
    _flags |= compiled.co_flags & __future__.annotations.compiler_flag  # As in a script, it holds for what follows.
    return compiled


def _read(code: str, filename: str) -> tuple[str, ast.Module]:
    """Only what cannot run as Python is looked at for a notebook's syntax."""
    try:
        tree = _parse(code, filename)
    except SyntaxError:
        from .notebook.automagic import with_sign
        from .notebook.syntax import translate

        python = translate(with_sign(code, is_python=False))
        if python == code:
            raise
    else:
        if len(tree.body) != 1 or not code.lstrip().startswith(COMMANDS):
            return code, tree
        from .notebook.automagic import with_sign

        signed = with_sign(code, is_python=True)
        return (code, tree) if signed == code else _read(signed, filename)
    sources.remember(filename, python)
    return python, _parse(python, filename)


def _parse(code: str, filename: str) -> ast.Module:
    tree = compile(code, filename, "exec", _flags | ast.PyCF_ONLY_AST, dont_inherit=True)
    assert isinstance(tree, ast.Module)
    return tree


def _ends_in_semicolon(code: str, last: ast.stmt) -> bool:
    if ";" not in code or last.end_lineno is None:
        return False
    line = code.encode().splitlines()[last.end_lineno - 1]
    return line[last.end_col_offset :].lstrip().startswith(b";")


def _let_interrupts_in(tree: ast.Module) -> None:
    """Python 3.10 looks for signals at the top of a loop, except where a `try` comes first."""
    for loop in ast.walk(tree):
        if isinstance(loop, (ast.While, ast.For)) and isinstance(loop.body[0], ast.Try):
            loop.body.insert(0, ast.copy_location(ast.Expr(ast.copy_location(ast.List([], ast.Load()), loop)), loop))


def _call(name: str, place: ast.AST, args: list[ast.expr]) -> ast.expr:
    return ast.copy_location(ast.Call(ast.copy_location(ast.Name(name, ast.Load()), place), args, []), place)


class _MarkResult(ast.NodeTransformer):
    """Notes each assignment to `result` as it runs, since assigning the same value again leaves no other trace."""

    def visit(self, node: ast.AST) -> object:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.expr)):
            return node
        if isinstance(node, (ast.Assign, ast.AugAssign)) or (isinstance(node, ast.AnnAssign) and node.value):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            names = (part for target in targets for part in ast.walk(target) if isinstance(part, ast.Name))
            if any(name.id == "result" for name in names):
                return [node, ast.copy_location(ast.Expr(_call(RESULT_ASSIGNED, node, [])), node)]
            return node
        return self.generic_visit(node)

"""The magics that run commands: `!`, `%%bash` and `%pip`."""

from __future__ import annotations

import argparse
import builtins
import re
import shlex
import sys
from subprocess import CalledProcessError

from .. import jobs, names
from ..shell import ShellResult, environment, run_shell
from .invocation import Invocation, UsageError

_PIP_INSTALL = re.compile(r"(?:\S*python[\d.]* +-m +|uv +)?pip[\d.]* +(?:-q+ +)?install +")
# What follows the packages. `pandas>=2` is a package, though a shell would take it for a redirection.
_AFTER_PACKAGES = re.compile(r"\s[\d&]?>|\s#|\||&&|;(?!\s*(?:python_|sys_|platform_|os_))")
_NEEDLESS_OPTION = re.compile(
    r"-[qvU]+|--(quiet|upgrade|user|system|no-cache(-dir)?|no-warn-[\w-]+|break-system-packages"
    r"|disable-pip-version-check|(progress-bar|root-user-action)=\w+)"
)


class Lines(list[str]):
    """What `x = !command` gives. As in IPython, `s` and `n` join the lines with spaces or newlines."""

    s = property(" ".join)
    n = property("\n".join)

    def grep(self, pattern: str) -> Lines:
        return Lines(line for line in self if re.search(pattern, line, re.IGNORECASE))

    def fields(self, *columns: int) -> list[str] | list[list[str]]:
        rows = [line.split() for line in self]
        if not columns:
            return rows
        return Lines(" ".join(row[at] for at in columns if -len(row) <= at < len(row)) for row in rows if row)


def system(magic: Invocation) -> None:
    _system(magic.expanded())


def alias(magic: Invocation) -> None:
    _system(f"{magic.name[1:]} {magic.expanded()}")


def pip(magic: Invocation) -> None:
    _system(f"{shlex.quote(sys.executable)} -m pip {magic.expanded()}")


def output_lines(magic: Invocation) -> Lines:
    return Lines(_merged(magic.expanded(), echo=False).stdout.splitlines())


def script(magic: Invocation) -> jobs.Job | None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for option in ("--out", "--err"):
        parser.add_argument(option, nargs="?")
    for option in ("--bg", "--no-raise-error"):
        parser.add_argument(option, action="store_true")
    options, words = parser.parse_known_args(shlex.split(magic.expanded()))
    if magic.name in ("%%bash", "%%sh"):
        # Not on stdin, where a command that reads its input would swallow the rest of the script.
        flags = [word for word in words if word.startswith("-") and word != "-s"]
        arguments = [word for word in words if not word.startswith("-")]
        command, data = ["bash", "--norc", *flags, "-c", magic.body, "bash", *arguments], ""
    else:
        command, data = words if magic.name == "%%script" else [sys.executable, *words], magic.body
    if not command:
        raise UsageError("%%script needs a program, as in `%%script perl`.")
    if options.bg:
        return jobs.start(shlex.join(command), None, environment({}), data.encode(), None)
    echo = (None if options.out else sys.stdout, None if options.err else sys.stderr)
    result = run_shell(shlex.join(command), None, {}, data.encode(), None, echo)
    magic.globals.update(
        {name: result[key] for name, key in ((options.out, "stdout"), (options.err, "stderr")) if name}
    )
    if result.returncode and not options.no_raise_error:
        raise CalledProcessError(result.returncode, magic.name)
    return None


def _system(command: str) -> None:
    if install := _PIP_INSTALL.match(command):
        rest = command[install.end() :]
        end = found.start() if (found := _AFTER_PACKAGES.search(rest)) else len(rest)
        packages, files = _requests(shlex.split(rest[:end]))
        for file in files:
            print(names.install_packages(from_file=file))
        if packages or not files:
            print(names.install_packages(*packages))
        for following in re.split(r"&&|;", rest[end:].partition(" #")[0], maxsplit=1)[1:]:
            _system(following.strip())
    elif code := _merged(command, echo=True).returncode:
        print(f"[exit code {code}]")


def _merged(command: str, echo: bool) -> ShellResult:
    result = run_shell(command, None, {}, b"", None, (sys.stdout if echo else None, None), merge=True)
    builtins.__dict__["_exit_code"] = result.returncode
    return result


def _requests(words: list[str]) -> tuple[list[str], list[str]]:
    """The packages that pip's arguments name, and the files that list more."""
    packages, files = [], []
    rest = iter(words)
    for word in rest:
        if word in ("-r", "--requirement"):
            files.append(next(rest, ""))
        elif not _NEEDLESS_OPTION.fullmatch(word):
            packages.append(word)
    for option in (package for package in packages if package.startswith("-")):
        project = ' Use install_packages(from_file="pyproject.toml").' if option in ("-e", "--editable") else ""
        raise UsageError(
            f"Packages are installed by name with install_packages, which has no option {option}.{project}"
        )
    return packages, files

"""Installs the kernelspec, and is the program that it starts."""

from __future__ import annotations

import argparse
import json
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory


def main() -> None:
    options, rest = _parser().parse_known_args()
    if not find_spec("ipykernel"):
        sys.exit(f"The kernel needs ipykernel. Install it with: {sys.executable} -m pip install ipykernel")
    if options.command == "install":
        _install(_parser().parse_args())
    else:
        # Jupyter runs this file as a script, where a relative import has no package.
        from cellhost.jupyter._kernel import launch

        launch(rest, config=options.config, timeout_ms=options.timeout)


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("--config", type=Path, metavar="FILE", help="a cellhost config file (default: none is read)")
    shared.add_argument("--timeout", type=int, default=0, metavar="MS", help="each cell's time limit (default: none)")

    parser = argparse.ArgumentParser(prog="python -m cellhost.jupyter", description="cellhost's Jupyter kernel.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("start", parents=[shared], allow_abbrev=False, help="what Jupyter runs, with -f FILE")
    install = commands.add_parser("install", parents=[shared], help="tell Jupyter about the kernel")
    install.add_argument("--name", default="cellhost", help="the kernelspec's name (default: cellhost)")
    install.add_argument("--display-name", metavar="TEXT", help="what menus show (default: Python (NAME))")
    place = install.add_mutually_exclusive_group()
    place.add_argument("--user", action="store_true", help="for this user (default: for all users)")
    place.add_argument("--sys-prefix", dest="prefix", action="store_const", const=sys.prefix, help="in this Python")
    place.add_argument("--prefix", metavar="FOLDER", help="under FOLDER/share/jupyter")
    return parser


def _install(options: argparse.Namespace) -> None:
    from jupyter_client.kernelspec import KernelSpecManager

    if options.config and not options.config.is_file():
        sys.exit(f"There is no config file {options.config}.")
    if options.timeout < 0:
        sys.exit(f"--timeout is {options.timeout}. Give milliseconds, or 0 for no limit.")
    flags = [f"--config={options.config.absolute()}"] if options.config else []
    flags += [f"--timeout={options.timeout}"] if options.timeout else []
    spec = {
        # With `-m`, the kernel would import from the notebook's folder, and so run a cell's files outside the sandbox.
        "argv": [sys.executable, str(Path(__file__).absolute()), "start", *flags, "-f", "{connection_file}"],
        "display_name": options.display_name or f"Python ({options.name})",
        "language": "python",
    }
    with TemporaryDirectory() as temporary:
        folder = Path(temporary, "spec")  # Its mode is copied, and other users cannot read a temporary folder.
        folder.mkdir()
        (folder / "kernel.json").write_text(json.dumps(spec, indent=2))
        try:
            place = KernelSpecManager().install_kernel_spec(
                str(folder), options.name, options.user, prefix=options.prefix
            )
        except PermissionError as error:
            sys.exit(f"{error}. Try --user or --sys-prefix.")
        except (OSError, ValueError) as error:
            sys.exit(str(error))
    print(f"Installed the kernel {options.name} in {place}")


if __name__ == "__main__":
    main()

"""The `cellhost` command."""

import os
import sys

from ._errors import CellhostError
from ._node import host_command


def main() -> None:
    try:
        command = host_command()
    except CellhostError as error:
        print(f"cellhost: {error}", file=sys.stderr)
        sys.exit(2)
    os.execv(command[0], [*command, *sys.argv[1:]])


if __name__ == "__main__":
    main()

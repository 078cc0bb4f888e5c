"""Copied among the installed packages as `sitecustomize`, so that a cell's programs find the workspace's projects."""

import os
import sys
from importlib import machinery, util

_packages = os.path.dirname(os.path.abspath(__file__))
_others = [entry for entry in sys.path if os.path.abspath(entry) != _packages]
_place = next((at for at, entry in enumerate(sys.path) if entry.endswith("-packages")), len(sys.path))
with open(os.path.join(_packages, "cellhost-projects.txt")) as _file:
    sys.path[_place:_place] = [os.path.normpath(f"{_packages}/../../../{root}") for root in _file.read().splitlines()]

# The installation may have a module of this name too.
if (_hidden := machinery.PathFinder.find_spec("sitecustomize", _others)) and _hidden.loader:
    _hidden.loader.exec_module(util.module_from_spec(_hidden))

"""Keeps the session in its working folder by name.

An undo, a resume or a person may put a new folder in its place between cells. The process would stay in the old one,
where nothing can be found or made.
"""

from __future__ import annotations

import os
from _thread import _count as _other_threads

from . import notices

# Bound now, so that a cell which patches `os` cannot reach them.
_chdir, _getcwd, _stat = os.chdir, os.getcwd, os.stat

_workspace = _getcwd()
# Where the next cell is to run. It need not exist until then.
path = _workspace
# The folder that the last cell ended in, if it left threads that could go elsewhere.
_inode = 0


def note() -> None:
    """Takes where the process is for where it should be."""
    global path, _inode
    try:
        path = _getcwd()
    except OSError:
        path = _deleted_name()
    _inode = _other_threads() and _present_inode()


def enter() -> None:
    if _inode and _present_inode() != _inode:
        note()
    try:
        _chdir(path)
    except OSError as error:
        if isinstance(error, PermissionError) and _is_in(path):
            return
        fault = "no longer exists" if isinstance(error, FileNotFoundError) else f"cannot be entered ({error.strerror})"
        try:
            _chdir(_workspace)
        except OSError:
            notices.add(f"The working folder {path} {fault}.")
        else:
            notices.add(f"The working folder {path} {fault}, so the session is now in the workspace, {_workspace}.")


def _present_inode() -> int:
    try:
        return _stat(".").st_ino
    except OSError:
        return 0


def _is_in(folder: str) -> bool:
    try:
        return _getcwd() == folder
    except OSError:
        return False


def _deleted_name() -> str:
    """Only Linux knows it. Elsewhere, the folder in which the cell began is the best guess."""
    try:
        return os.readlink("/proc/self/cwd").removesuffix(" (deleted)")
    except OSError:
        return path

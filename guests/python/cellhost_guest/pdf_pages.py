"""Draws the first pages of a PDF, with whatever the session has for that."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from importlib import import_module, util
from pathlib import Path

from . import notices

MAX_PAGES = 4
LONG_SIDE_PIXELS = 1200


def draw(path: str) -> list[bytes]:
    """Gives PNGs. If there are none, or not all, a notice says why."""
    method = _with_pymupdf if util.find_spec("pymupdf") else _with_poppler if shutil.which("pdftoppm") else None
    pages: list[bytes] = []
    if not os.path.isfile(path):
        reason = "there is no such file"
    elif not method:
        reason = 'nothing here can draw a PDF. Use install_packages(["pymupdf"]), and display it again'
    else:
        try:
            pages, reason = method(path), "it has no pages"
        except Exception as error:
            reason = f"it cannot be drawn ({type(error).__name__})"
    if not pages:
        notices.add(f"{path} was not displayed: {reason}.")
    elif len(pages) > MAX_PAGES:
        notices.add(f"Only the first {MAX_PAGES} pages of {path} were displayed.")
    return pages[:MAX_PAGES]


def _with_pymupdf(path: str) -> list[bytes]:
    with import_module("pymupdf").open(path) as document:
        pages = [document[number] for number in range(min(len(document), MAX_PAGES + 1))]
        sizes = [max(page.rect.width, page.rect.height) for page in pages]
        dpis = [max(1, int(72 * LONG_SIDE_PIXELS / size)) for size in sizes]
        return [page.get_pixmap(dpi=dpi).tobytes("png") for page, dpi in zip(pages, dpis, strict=True)]


def _with_poppler(path: str) -> list[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        options = ["-png", "-l", str(MAX_PAGES + 1), "-scale-to", str(LONG_SIDE_PIXELS)]
        subprocess.run(["pdftoppm", *options, os.path.abspath(path), f"{folder}/page"], capture_output=True, check=True)
        return [page.read_bytes() for page in sorted(Path(folder).iterdir())]

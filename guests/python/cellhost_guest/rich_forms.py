"""The richest way to show a value, and the text that stands for it."""

from __future__ import annotations

import json
import os
import re
import sys
from contextlib import suppress
from typing import Any, NamedTuple

from . import displays, figures, notices

# The best first.
METHODS = {
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "image/gif": "_repr_gif_",
    "image/webp": "_repr_webp_",
    "image/svg+xml": "_repr_svg_",
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
}
# These count only for a value whose repr says nothing.
LAST_RESORTS = {
    "text/latex": "_repr_latex_",
    "application/json": "_repr_json_",
    "application/javascript": "_repr_javascript_",
}
SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8",
    "image/webp": rb"(?s)RIFF.{4}WEBP",
    "image/svg+xml": rb"(?s)(\xef\xbb\xbf)?\s*(<[?!].{0,2000}?)?<svg[\s>]",
}
_IMAGE_PATH = re.compile(r"[^\n\0]{1,1000}\.(png|jpe?g|gif|webp|svg)", re.IGNORECASE)
_PDF_PATH = re.compile(r"[^\n\0]{1,1000}\.pdf", re.IGNORECASE)
_EMPTY_REPR = re.compile(r"<[\w.<>]+( object)?( at 0x[0-9a-f]+)?>")

_displaying: set[int] = set()


class Form(NamedTuple):
    mime_type: str = ""
    data: str | bytes = ""
    # The host makes text of a display that has none.
    text: str | None = None


def displayed(value: Any) -> list[Form]:
    """What `display` makes of a value."""
    if isinstance(value, str | os.PathLike):
        if _PDF_PATH.fullmatch(path := os.fsdecode(value)):
            from .pdf_pages import draw

            return [Form("image/png", page) for page in draw(path)] or [Form(text=path)]
        return [_image_file(os.fsdecode(value)) or Form(text=value if isinstance(value, str) else repr(value))]
    if figure := figures.behind(value):
        image = figures.draw(figure)
        return [Form("image/png", image) if image else Form(text=repr(value))]
    if blocks := _blocks(value):
        return blocks
    if _displays_itself(value):
        return []
    form = _richest(value)
    return [form._replace(text=None) if form.mime_type.startswith("image/") else form]


def of_last_value(value: Any) -> tuple[list[Form], str | None]:
    if figure := figures.behind(value):
        image = figures.draw(figure)
        return [Form("image/png", image)] if image and not displays.is_shown(image) else [], repr(value)
    if blocks := _blocks(value):
        return [form for form in blocks if form.mime_type], repr(value)
    if _displays_itself(value):
        return [], None
    form = _richest(value)
    return [form] if form.mime_type else [], form.text


def of_bundle(bundle: Any) -> Form:
    """From a dict of MIME types, as in `display(bundle, raw=True)`."""
    if not isinstance(bundle, dict):
        raise TypeError(f"With raw=True, display takes a dict of MIME types, not {type(bundle).__name__}.")
    kind = next((kind for kind in [*METHODS, *bundle] if kind in bundle and kind != "text/plain"), "")
    text = None if kind.startswith("image/") else bundle.get("text/plain")
    return Form(kind, _as_data(bundle[kind]), text) if kind else Form(text=text)


def image_type(data: bytes) -> str:
    return next((kind for kind, signature in SIGNATURES.items() if re.match(signature, data[:4096])), "")


def _image_file(path: str) -> Form | None:
    if not _IMAGE_PATH.fullmatch(path):
        return None
    try:
        with open(path, "rb") as file:
            data = file.read(displays.MAX_BYTES + 1)
    except OSError as error:
        return notices.add(f"The image {path} was not displayed: {error.strerror}.")
    if kind := image_type(data):
        return Form(kind, data)
    return notices.add(f"{path} was not displayed: it is not a PNG, JPEG, GIF, WebP or SVG image.")


def _blocks(value: Any) -> list[Form]:
    """`{"mimeType", "data"}`, an MCP image, or an MCP result or list of blocks that holds one."""
    if type(value) is dict and type(value.get("content")) is list:
        value = value["content"]
    items = value if type(value) is list and len(value) <= 1000 else [value]
    found = [_block(item) for item in items]
    if not any(found):
        return []
    texts = (item.get("text", repr(item)) if type(item) is dict else repr(item) for item in items)
    return [form or Form(text=text) for form, text in zip(found, texts, strict=True)]


def _block(item: Any) -> Form | None:
    if type(item) is not dict:
        return None
    if item.get("type") == "resource" and type(item.get("resource")) is dict:
        item = {"type": "image", "data": item["resource"].get("blob"), "mimeType": item["resource"].get("mimeType")}
    kind, data = item.get("mimeType"), item.get("data")
    if not isinstance(kind, str) or not isinstance(data, str | bytes):
        return None
    return Form(kind, data) if len(item) == 2 or (item.get("type") == "image" and kind.startswith("image/")) else None


def _displays_itself(value: Any) -> bool:
    """Lets `_ipython_display_` do the work, as IPython does before all else. plotly's would look for a browser."""
    if not hasattr(type(value), "_ipython_display_") or id(value) in _displaying or _is_plotly(value):
        return False
    _displaying.add(id(value))  # It may well call `display(self)`.
    try:
        value._ipython_display_()
        return True
    except (NotImplementedError, ImportError):  # It declines, or is a library's and wants a real IPython.
        return False
    except Exception as error:
        notices.add(f"{type(value).__name__}._ipython_display_ raised {error!r:.200}, so it was passed over.")
        return False
    finally:
        _displaying.discard(id(value))


def _richest(value: Any) -> Form:
    if type(value) is bytes:
        return Form(image_type(value), value, repr(value) if len(value) < 200 or not image_type(value) else None)
    if _is_plotly(value):
        traces = ", ".join(dict.fromkeys(trace.type for trace in value.data))
        html = value.to_html(include_plotlyjs="cdn", full_html=False)
        return Form("text/html", html, _chart_text("plotly", traces, value.layout.title.text))
    is_altair = _is_instance(value, "altair", "TopLevelMixin")
    if is_altair:
        value.to_dict()  # A chart that cannot be drawn says why.
    text = _chart_text("altair", type(value).__name__, None) if is_altair else repr(value)
    says_nothing = _EMPTY_REPR.fullmatch(text)
    bundle = _ask(value, "_repr_mimebundle_", include=None, exclude=None)
    for kind, method in (METHODS | LAST_RESORTS if says_nothing else METHODS).items():
        data = (bundle.get(kind) if isinstance(bundle, dict) else None) or _ask(value, method)
        if isinstance(data, str | bytes) or (data is not None and kind == "application/json"):
            return Form(kind, _as_data(data), None if says_nothing else text)
    return Form(text=text)


def _chart_text(library: str, kinds: str, title: str | None) -> str:
    named = f" {title!r}" if title else ""
    return f"[{library} chart{named} ({kinds}), shown to the user as HTML. To see a chart yourself, use matplotlib.]"


def _is_plotly(value: object) -> bool:
    return _is_instance(value, "plotly.basedatatypes", "BaseFigure")


def _is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _ask(value: object, method: str, **options: object) -> Any:
    """A rich method may return its data together with metadata. If it fails, the value still has its repr."""
    if hasattr(type(value), method):
        with suppress(Exception):
            returned = getattr(value, method)(**options)
            return returned[0] if isinstance(returned, tuple) else returned
    return None


def _as_data(data: object) -> str | bytes:
    return data if isinstance(data, str | bytes) else json.dumps(data, default=str, ensure_ascii=False)

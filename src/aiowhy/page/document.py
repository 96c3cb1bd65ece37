"""Putting data, styles and scripts together in one file."""

import base64
import hashlib
import html
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from aiowhy.model import NONE, Model
from aiowhy.page.run_data import describe, program_name
from aiowhy.page.window import MOST_STEPS, Scope
from aiowhy.terminal.text import printable
from aiowhy.trace.own_files import FileKind

# A notebook keeps its outputs in its own file, and sends them to the browser whole.
MOST_STEPS_IN_NOTEBOOK = 10_000

_PAGE = FileKind("page", b"<!doctype html><!-- aiowhy page -->")
_STYLES = ("theme.css", "layout.css", "panels.css", "timeline.css")
_IMPORT = re.compile(r'^import [^;]* from "\./([\w.]+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


@dataclass(frozen=True)
class Side:
    """One of two runs that are compared."""

    title: str
    model: Model
    # The step at which it first differs from the other run.
    step: int = NONE


def render(model: Model, scope: Scope | None = None) -> str:
    return _page(program_name(model), {"runs": [describe(model, scope or Scope())]})


def render_pair(left: Side, right: Side, headline: str, sentences: Sequence[str] = ()) -> str:
    scope = Scope(most_steps=MOST_STEPS // 2)
    runs = [
        {**describe(side.model, scope, side.step), "title": printable(side.title)} for side in (left, right)
    ]
    verdict = {"headline": printable(headline), "sentences": list(map(printable, sentences))}
    return _page(program_name(left.model), {"runs": runs, "verdict": verdict})


def notebook_html(model: Model) -> str:
    """The page in a frame of its own, so that neither its styles nor its keys reach the notebook."""
    page = html.escape(render(model, Scope(most_steps=MOST_STEPS_IN_NOTEBOOK)))
    style = "width:100%;height:720px;border:1px solid #8884;border-radius:8px;box-sizing:border-box"
    return (
        f'<iframe title="aiowhy recording" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
    )


def check_page_path(path: Path) -> None:
    _PAGE.check(path)


def write_page(path: Path, page: str) -> None:
    _PAGE.write(path, page.encode())


def _page(title: str, data: dict[str, Any]) -> str:
    script = "".join(_modules("main.js", set()))
    # With no "<" in it, no text can end the element that holds the data.
    packed = json.dumps({"title": title, **data}, ensure_ascii=False, separators=(",", ":")).replace(
        "<", "\\u003c"
    )
    return _PAGE.signature.decode() + Template(_asset("page.html")).substitute(
        title=html.escape(title),
        style="".join(map(_asset, _STYLES)),
        data=packed,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return (files("aiowhy.page") / "assets" / name).read_text(encoding="utf-8")


def _modules(name: str, seen: set[str]) -> list[str]:
    """A module after those that it imports. They become one script, so their top-level names must differ."""
    if name in seen:
        return []
    seen.add(name)
    code = _asset(name)
    imported = [module for other in _IMPORT.findall(code) for module in _modules(other, seen)]
    return [*imported, _EXPORT.sub("", _IMPORT.sub("", code))]

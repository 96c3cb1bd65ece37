"""The source that a trace holds, coloured for the page."""

from itertools import groupby
from typing import Any

from pygments.lexers.python import PythonLexer
from pygments.token import Token

from aiowhy.analysis import words
from aiowhy.model import NONE, Model
from aiowhy.page.frames import LONGEST_LINE
from aiowhy.terminal.text import printable

_STYLES = {
    Token.Keyword: "keyword",
    Token.Operator.Word: "keyword",
    Token.Literal.String: "string",
    Token.Literal.Number: "number",
    Token.Comment: "comment",
    Token.Name.Function: "name",
    Token.Name.Class: "name",
    Token.Name.Decorator: "name",
}

# A line's number, and its pieces as [style, text].
Line = tuple[int, list[tuple[str, str]]]


class Source:
    def __init__(self, model: Model) -> None:
        self._sites = model.sites
        self._files = {
            file: index for index, file in enumerate(f for f, lines in model.sites.source.items() if lines)
        }

    def file_number(self, file: str) -> int:
        return self._files.get(file, NONE)

    def to_json(self) -> dict[str, Any]:
        sites = self._sites
        return {
            "files": [
                {"name": printable(sites.short_file(file)), "lines": _coloured(sites.source[file])}
                for file in self._files
            ],
            "sites": [[self.file_number(sites[site].file), sites[site].line] for site in range(len(sites))],
        }


def _coloured(lines: dict[int, str]) -> list[Line]:
    """Each stretch of consecutive lines is read by itself, since what lies between them is not known."""
    coloured: list[Line] = []
    for _, stretch in groupby(enumerate(sorted(lines)), key=lambda pair: pair[1] - pair[0]):
        numbers = [number for _, number in stretch]
        code = "".join(printable(words.clipped(lines[number], LONGEST_LINE)) + "\n" for number in numbers)
        coloured += zip(numbers, _pieces(code), strict=False)
    return coloured


def _pieces(code: str) -> list[list[tuple[str, str]]]:
    lines: list[list[tuple[str, str]]] = [[]]
    tokens = PythonLexer().get_tokens_unprocessed(code)
    for style, run in groupby(tokens, key=lambda token: _style(token[1])):
        first, *rest = "".join(text for _, _, text in run).split("\n")
        lines[-1].append((style, first))
        lines += [[(style, text)] for text in rest]
    return [[piece for piece in line if piece[1]] for line in lines]


def _style(token: Any) -> str:
    return next((style for kind, style in _STYLES.items() if token in kind), "")

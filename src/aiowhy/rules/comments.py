"""Comments that silence a finding: `aiowhy: ignore[rule]`."""

import ast
import re
from collections.abc import Iterator

from aiowhy.model.places import Site, Sites
from aiowhy.rules.finding import RULES
from aiowhy.rules.settings import known_rules
from aiowhy.rules.syntax import Syntax, statements

_COMMENT = re.compile(r"#\s*aiowhy:\s*ignore\b\s*(?:\[([^\]]*)\]?)?")


class Comments:
    def __init__(self, sites: Sites, syntax: Syntax) -> None:
        """Refuses a comment that names an unknown rule."""
        self._source, self._syntax = sites.source, syntax
        self._rules: dict[tuple[str, int], frozenset[str]] = {}
        for file, lines in sites.source.items():
            for line, text in lines.items():
                for comment in _COMMENT.finditer(text) if "aiowhy" in text else ():
                    if not self._in_string(file, line, len(text[: comment.start()].encode(errors="replace"))):
                        names = RULES if comment[1] is None else comment[1].replace(",", " ").split()
                        rules = known_rules(names, f"{file}:{line}")
                        self._rules[file, line] = self._rules.get((file, line), rules) | rules

    def _in_string(self, file: str, line: int, column: int) -> bool:
        return any(
            (node.lineno, node.col_offset) <= (line, column) < (node.end_lineno, node.end_col_offset)
            for node in self._syntax.expressions(Site(file, line, "", True, False))
            if isinstance(node, ast.Constant | ast.JoinedStr)
        )

    def ignore(self, rule: str, site: Site) -> bool:
        return any(rule in self._rules.get((site.file, line), ()) for line in self._lines(site))

    def _lines(self, site: Site) -> Iterator[int]:
        """The line, the rest of its statement, and a comment that has the line above to itself."""
        first = last = site.line
        for statement in self._syntax.path(site)[-1:] if self._rules else ():
            # Of a statement with a block, only the part before the block.
            inner = next(statements(statement), None)
            end = inner.lineno - 1 if inner else statement.end_lineno or last
            if site.line <= end:
                first, last = min(statement.lineno, first), end
        yield from range(first, last + 1)
        if self._source.get(site.file, {}).get(first - 1, "").lstrip().startswith("#"):
            yield first - 1

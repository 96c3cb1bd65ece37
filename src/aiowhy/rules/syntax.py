"""The user's functions as syntax trees, from the source that the trace holds."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator

from aiowhy.model.places import Site, Sites

Function = ast.FunctionDef | ast.AsyncFunctionDef

_DEFINITION = re.compile(r"\s*(?:async\s+)?def\s+([^\s(\[]+)")
# In snake_case or camelCase.
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+")


class Syntax:
    def __init__(self, sites: Sites) -> None:
        self._source = sites.source
        self._parsed: dict[tuple[str, int], Function | None] = {}

    def function(self, site: Site) -> Function | None:
        """The innermost function around a site. None at a module's top level, or without its source."""
        lines = self._source.get(site.file, {})
        line = site.line
        # A decorated function's own site is its first decorator.
        if lines.get(line, "").lstrip().startswith("@"):
            while line in lines and not _DEFINITION.match(lines[line]):
                line += 1
        first = line
        while first in lines:
            if _DEFINITION.match(lines[first]):
                function = self._parse(site.file, first)
                if function is not None and covers(function, line):
                    return function
            first -= 1
        return None

    def decorator(self, function: Site) -> str:
        """The outermost one, at which a decorated function's own site stands. Empty if it has none."""
        text = self._source.get(function.file, {}).get(function.line, "").strip()
        return text if text.startswith("@") else ""

    def is_async(self, site: Site) -> bool:
        return isinstance(self.function(site), ast.AsyncFunctionDef)

    def functions(self, word: str) -> list[tuple[str, Function]]:
        """Those in whose text a word stands, with their files."""
        found = (
            (file, self.function(Site(file, line, "", True, False)))
            for file, lines in self._source.items()
            for line, text in lines.items()
            if word in text
        )
        return list(dict.fromkeys((file, function) for file, function in found if function))

    def definitions(self, name: str) -> list[tuple[str, Function]]:
        return [(file, each) for file, each in self.functions(f"def {name}") if each.name == name]

    def path(self, site: Site) -> list[ast.stmt]:
        """The statements around a site, from its function inward. At the top level, the line if it is one."""
        function = self.function(site)
        if function is None:
            text = self._source.get(site.file, {}).get(site.line, "").strip()
            module = _parsed(text, site.line)
            return module.body[:1] if module else []
        path: list[ast.stmt] = [function]
        while inner := next((each for each in statements(path[-1]) if covers(each, site.line)), None):
            path.append(inner)
        return path

    def last_line_run(self, site: Site) -> int:
        """How far a function that stands here may have got. It leaves a `with` block at its first line."""
        statement = self.path(site)[-1]
        return (isinstance(statement, ast.With | ast.AsyncWith) and statement.end_lineno) or site.line

    def expressions(self, site: Site) -> list[ast.AST]:
        """All the nodes of the site's statement, without the statements inside it."""
        return [node for statement in self.path(site)[-1:] for node in own_nodes(statement)]

    def _parse(self, file: str, first: int) -> Function | None:
        if (file, first) not in self._parsed:
            self._parsed[file, first] = _parse_function(self._source[file], first)
        return self._parsed[file, first]


def _parse_function(lines: dict[int, str], first: int) -> Function | None:
    indent = _indent(lines[first])
    # An indented function needs a block to stand in.
    opening = ["if True:"] if indent else []
    text = [*opening, lines[first]]
    for line in range(first + 1, max(lines) + 2):
        following = lines.get(line)
        if following is None or (following.strip()[:1] not in "#" and _indent(following) <= indent):
            # The line may still belong to a string or a bracket, and then the text so far does not parse.
            if module := _parsed("\n".join(text), first - len(opening)):
                return next((node for node in ast.walk(module) if isinstance(node, Function)), None)
            if following is None:
                break
        text.append(following)
    return None


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _parsed(text: str, first_line: int) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.increment_lineno(ast.parse(text), first_line - 1)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None


def covers(node: ast.stmt | ast.ExceptHandler, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or node.lineno)


def statements(node: ast.AST) -> Iterator[ast.stmt]:
    """Those directly inside a statement, in any of its blocks."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        elif isinstance(child, ast.ExceptHandler | ast.match_case):
            yield from child.body


def own_nodes(statement: ast.stmt) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(statement):
        if not isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
            yield from ast.walk(child)


def walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """All that runs as part of these nodes, which leaves out the bodies of nested functions."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, Function | ast.ClassDef):
            pending += ast.iter_child_nodes(node)


def bare_name(site: Site) -> str:
    """The name of a site's function, as a call of it ends."""
    return site.function.rpartition(".")[2]


def last_name(node: ast.AST | None) -> str:
    """`sleep` for `asyncio.sleep`, `sleep`, or a call of either."""
    match node:
        case ast.Call(func=called):
            return last_name(called)
        case ast.Attribute(attr=name) | ast.Name(id=name):
            return name
    return ""


def name_words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def mentions(nodes: Iterable[ast.AST], name: str) -> list[int]:
    """The lines that pass `name` on, without calling it."""
    nodes = list(nodes)
    used = {node.func for node in nodes if isinstance(node, ast.Call)}
    used |= {node.value for node in nodes if isinstance(node, ast.Await | ast.Attribute)}
    return sorted(
        node.lineno
        for node in nodes
        if isinstance(node, ast.Name | ast.Attribute) and last_name(node) == name and node not in used
    )

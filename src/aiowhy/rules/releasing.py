"""Reading the user's source for whether the task that takes a lock is the one to release it.

Pools, rate limiters and producers take a permit for other code to release, and then are not its holders.
"""

import ast
from collections.abc import Iterable

from aiowhy.model.places import Site
from aiowhy.rules.syntax import Syntax, bare_name, covers, last_name, walk

# The methods through which a context manager releases for the task that entered it.
_OWN_RELEASES = ("__aenter__", "__aexit__", "release")


def taker_releases(syntax: Syntax, taken_at: Site) -> bool:
    path, nodes = syntax.path(taken_at), syntax.expressions(taken_at)
    if not path:
        return False
    if "enter_async_context" in map(last_name, nodes):
        return "pop_all" not in map(last_name, walk(ast.iter_child_nodes(path[0])))
    if isinstance(path[-1], ast.AsyncWith) or any(
        isinstance(each, ast.AsyncWith) and each.lineno == taken_at.line for each in path
    ):
        return True
    locks = {ast.unparse(node.value) for node in _methods(nodes, "acquire")}
    if bare_name(taken_at) == "__aenter__":
        return not _is_released_elsewhere(syntax, locks)
    return any(_releases(statement, locks) for statement in _ordinary_way(path))


def _methods(nodes: Iterable[ast.AST], name: str) -> list[ast.Attribute]:
    return [node for node in nodes if isinstance(node, ast.Attribute) and node.attr == name]


def _releases(node: ast.AST, locks: set[str]) -> bool:
    """Whether this is a statement that releases one of these locks, or any if none is known."""
    match node:
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=lock, attr="release"))):
            return not locks or ast.unparse(lock) in locks
    return False


def _is_released_elsewhere(syntax: Syntax, locks: set[str]) -> bool:
    """As by a timer, or by a task that refills the permits."""
    for _, function in syntax.functions(".release"):
        nodes = list(walk(function.body))
        mentions = sum(ast.unparse(node.value) in locks for node in _methods(nodes, "release"))
        own = sum(_releases(node, locks) for node in nodes) if function.name in _OWN_RELEASES else 0
        if mentions > own:
            return True
    return False


def _ordinary_way(taking: list[ast.stmt]) -> list[ast.AST]:
    """The function at the start of this path, without what it does only when it gives up."""
    conditions = {ast.unparse(each.test) for each in taking[:-1] if isinstance(each, ast.If)}
    nodes: list[ast.AST] = [taking[0]]
    for node in nodes:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.ExceptHandler():
                nodes += node.body if covers(node, taking[-1].lineno) else []
            case ast.If() if node not in taking:
                # The first reader takes a shared lock and the last releases it, each on its own condition.
                is_shared = conditions and ast.unparse(node.test) not in conditions
                blocks = [] if is_shared else [node.body, node.orelse]
                nodes += [each for block in blocks if block and not _gives_up(block) for each in block]
            case _:
                nodes += ast.iter_child_nodes(node)
    return nodes


def _gives_up(block: list[ast.stmt]) -> bool:
    return isinstance(block[-1], ast.Raise | ast.Return | ast.Break | ast.Continue)

"""Reading the user's source for what becomes of a call's result."""

import ast
from collections.abc import Iterable
from enum import IntEnum

from aiowhy.rules.syntax import last_name, walk

_RUNNERS = frozenset(
    {"as_completed", "create_task", "ensure_future", "gather", "run_until_complete", "shield", "wait_for"}
)
_COROUTINE_METHODS = frozenset({"__await__", "close", "send", "throw"})
# These pass a value on to whatever uses them.
_CARRIERS = (ast.Starred, ast.List, ast.Tuple, ast.Set, ast.ListComp, ast.SetComp, ast.GeneratorExp)


class Use(IntEnum):
    """The later, the likelier a coroutine is to be lost."""

    AWAITED = 0
    # Given to asyncio, or awaited through a variable. An error on the way can still lose it.
    HANDED = 1
    # Returned, an argument, or anything else.
    PASSED = 2
    # In a variable that is not awaited, but looked into as if it held the result.
    OPENED = 3
    # In a variable that is neither.
    KEPT = 4
    # Gone by the end of its statement.
    DISCARDED = 5


def calls_in(statements: Iterable[ast.stmt]) -> list[tuple[ast.Call, Use]]:
    nodes = list(walk(statements))
    parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
    names: dict[str, list[ast.Name]] = {}
    for name in sorted((node for node in nodes if isinstance(node, ast.Name)), key=_start):
        names.setdefault(name.id, []).append(name)

    def use(node: ast.AST, through_variables: bool = True) -> Use:
        match parents.get(node):
            case ast.Await() | ast.YieldFrom() | ast.AsyncFor() | ast.withitem():
                return Use.AWAITED
            case ast.Attribute(attr=method) if method in _COROUTINE_METHODS:
                return Use.AWAITED
            case ast.Call() as call if last_name(call) in _RUNNERS and node in call.args:
                return Use.HANDED
            case ast.Expr() | ast.If() | ast.While() | ast.Assert() | ast.UnaryOp():
                return Use.DISCARDED
            case ast.Assign(targets=[ast.Name() as name]) | ast.AnnAssign(target=ast.Name() as name):
                return kept(name, parents[node]) if through_variables else Use.PASSED
            case parent if isinstance(parent, (*_CARRIERS, ast.IfExp)):
                return use(parent, through_variables)
        return Use.PASSED

    def kept(variable: ast.Name, assignment: ast.AST) -> Use:
        later = [name for name in names[variable.id] if _start(name) >= _end(assignment)]
        # In `x = await x`, the store stands first and happens last.
        stores = (parents[name] for name in later if isinstance(name.ctx, ast.Store))
        replaced = next((_end(store) for store in stores), None)
        reads = [name for name in later if replaced is None or _start(name) < replaced]
        if any(use(name, False) <= Use.HANDED for name in reads if isinstance(name.ctx, ast.Load)):
            return Use.HANDED
        looked_into = any(isinstance(parents[name], ast.Attribute | ast.Subscript) for name in reads)
        return Use.OPENED if looked_into else Use.KEPT

    return [(node, use(node)) for node in nodes if isinstance(node, ast.Call)]


def _start(node: ast.Name) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _end(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)

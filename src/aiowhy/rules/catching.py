"""Reading the user's source for what catches a CancelledError, and what can run after that."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import dropwhile, pairwise

from aiowhy.model.places import Site
from aiowhy.rules.syntax import Function, Syntax, bare_name, covers, last_name, name_words, own_nodes, walk

_CANCELLATIONS = frozenset({"CancelledError", "BaseException", "get_cancelled_exc_class"})
# Awaits that park a task until it is cancelled, which is then its normal way out.
_PARKING = (
    "Event().wait()",
    "Future()",
    "create_future()",
    "serve_forever()",
    "sleep_forever()",
    "inf')",
    "inf)",
)
_CLEANUP_WORDS = frozenset(
    "abort aclose cancel clean cleanup close closed disconnect dispose drain exit finalize flush kill "  # noqa: SIM905
    "release rollback shutdown stop teardown terminate undo unlock unregister unsubscribe".split()
)
_WAITS_FOR_AN_END = ("communicate", "gather", "join", "wait", "wait_for")

Try = ast.Try | ast.TryStar
Loop = ast.For | ast.AsyncFor | ast.While
With = ast.With | ast.AsyncWith
_REPEATING = (ast.While, ast.ListComp, ast.SetComp, ast.DictComp)


class Doubt(IntEnum):
    NONE = 0
    # It has a `raise` on some path.
    SOMETIMES = 1
    # It raises another exception in its place.
    CONVERTS = 2
    # What it catches has a name that says nothing, or it is a context manager of unknown habits.
    UNKNOWN = 3


@dataclass
class Region:
    """Code, known by its lines and by the names that it calls."""

    lines: set[tuple[str, int]] = field(default_factory=set)
    calls: set[str] = field(default_factory=set)
    pauses: bool = False

    def add(self, file: str, nodes: Iterable[ast.AST]) -> None:
        for node in nodes:
            if isinstance(node, ast.Await | ast.AsyncFor | ast.AsyncWith):
                self.pauses = True
            if isinstance(node, ast.Call):
                self.calls.add(last_name(node))
            if isinstance(node, ast.stmt | ast.expr):
                self.lines.add((file, node.lineno))


@dataclass
class Catcher:
    site: Site
    construct: str
    doubt: Doubt
    # What runs because of the cancellation: handlers, `finally` blocks and the exits of `async with`.
    cleanup: Region = field(default_factory=Region)
    # What runs as if there had been none.
    work: Region = field(default_factory=Region)
    # The functions on the stack, by file and lines.
    functions: list[tuple[str, Function]] = field(default_factory=list)
    # Whether the task can come to the cancelled await again.
    loops_back: bool = False
    # Whether the handler may also end that loop: by a jump on some path, or by changing what the loop tests.
    may_leave: bool = False
    # Whether the handler asks something else to stop, which the task may then wait for.
    stops: bool = False
    # The variables in which the handler notes that the work was cancelled, for a report.
    status: frozenset[str] = frozenset()
    # Whether the handler tries again by calling its own function.
    recurses: bool = False
    # Whether the handler is for cancellations alone, and keeps this one, or its function raises one later.
    defers: bool = False
    # The variables that tell later code whether a handler for cancellations alone has run.
    flags: frozenset[str] = frozenset()
    # Whether such a handler tells its caller, by returning True or False.
    tells: bool = False

    def is_work(self, stopping: bool, pause: Site, cancelled_at: Site) -> bool:
        """Whether a later pause shows the task at its work again."""
        # What a program does once after Ctrl-C or SIGTERM is its way of stopping.
        if stopping and not self.loops_back:
            return False
        if pause == cancelled_at and self.recurses:
            return True
        if pause == cancelled_at and self.loops_back:
            return not self.cleanup.pauses or not self._cleanup_calls(pause)
        if self.doubt >= Doubt.CONVERTS or (pause.file, pause.line) in self.cleanup.lines:
            return False
        on_stack = any(file == pause.file and covers(each, pause.line) for file, each in self.functions)
        if on_stack and (pause.file, pause.line) in self.work.lines:
            return True
        name = bare_name(pause)
        if name in self.cleanup.calls or _is_cleanup(name):
            return False
        return self.work.pauses and (name in self.work.calls or not self.cleanup.pauses)

    def _cleanup_calls(self, pause: Site) -> bool:
        names = {function.name for _, function in self.functions}
        return bool(names & self.cleanup.calls) or (pause.file, pause.line) in self.cleanup.lines

    def may_cancel_later(self) -> bool:
        """Whether the code may yet withdraw the cancellation, or raise it once it has finished something."""
        nodes = [node for _, function in self.functions for node in walk(function.body)]
        return any(
            last_name(node) == "uncancel"
            or (
                isinstance(node, ast.Raise)
                and (last_name(node.exc) == "CancelledError" or isinstance(node.exc, ast.Name))
            )
            for node in nodes
        )


@dataclass(frozen=True)
class _Level:
    """One statement around the cancelled await, and the statement inside it that leads there."""

    file: str
    outer: ast.stmt
    inner: ast.stmt
    # Whether `inner` itself holds the await, and not a statement inside it.
    is_last: bool


def find_catcher(syntax: Syntax, stack: list[Site]) -> Catcher | None:
    """What stops a CancelledError that is raised at the last of these sites, which are outermost first."""
    paths = [(site, syntax.path(site)) for site in reversed(stack)]
    levels = [
        _Level(site.file, outer, inner, inner is path[-1])
        for site, path in paths
        for outer, inner in reversed(list(pairwise(path)))
    ]
    found = [(catch, depth) for depth, level in enumerate(levels) if (catch := _catch(level))]
    if not found:
        return None
    (catcher, block), depth = min(found, key=lambda each: (each[0][0].doubt, each[1]))
    catcher.functions = [(level.file, level.outer) for level in levels if isinstance(level.outer, Function)]
    _read_handler(catcher, levels[depth:], block)
    for position, level in enumerate(levels):
        catcher.cleanup.add(level.file, _cleanup(level, unwinding=position <= depth))
    parked = any(ast.unparse(each).endswith(_PARKING) for each in paths[0][1][-1:])
    left_its_loop = any(
        isinstance(level.outer, Loop) and _is_endless(level.outer) for level in levels[:depth]
    )
    has_more_to_do = any(isinstance(level.outer, ast.For) for level in levels[depth:])
    _follow(catcher, levels[depth:], block, winding_down=(parked or left_its_loop) and not has_more_to_do)
    if catcher.doubt == Doubt.CONVERTS:
        catcher.loops_back = _retries(levels[depth + 1 :])
    return catcher


def _catch(level: _Level) -> tuple[Catcher, list[ast.stmt]] | None:
    """The catcher at this level, and the block that it runs."""
    outer = level.outer

    def catcher(node: ast.AST, construct: str, doubt: Doubt) -> Catcher:
        return Catcher(Site(level.file, getattr(node, "lineno", 0), "", True, False), construct, doubt)

    if isinstance(outer, Try):
        for handler in outer.handlers if level.inner in outer.body else ():
            doubt = _catches([handler.type] if handler.type else None)
            if doubt is not None:
                raising = _raising(handler)
                if raising is not None:
                    keyword = "except*" if isinstance(outer, ast.TryStar) else "except"
                    words = f"{keyword} {ast.unparse(handler.type)}" if handler.type else "except:"
                    return catcher(handler, words, max(doubt, raising)), handler.body
                break
        jump = outer.finalbody[-1] if outer.finalbody and level.inner not in outer.finalbody else None
        if isinstance(jump, ast.Return | ast.Continue | ast.Break):
            return catcher(jump, f"{type(jump).__name__.lower()}` in `finally", Doubt.NONE), outer.finalbody
    if isinstance(outer, With):
        for manager in (item.context_expr for item in outer.items):
            if isinstance(manager, ast.Call) and last_name(manager) == "suppress":
                if (doubt := _catches(manager.args)) is not None:
                    return catcher(outer, ast.unparse(manager), doubt), []
            elif "timeout" not in ast.unparse(manager).lower():
                return catcher(outer, f"with {ast.unparse(manager)}", Doubt.UNKNOWN), []
    return None


def _read_handler(catcher: Catcher, levels: list[_Level], block: list[ast.stmt]) -> None:
    statement = levels[0].outer
    function = next(level.outer for level in levels if isinstance(level.outer, Function))
    catcher.recurses = any(
        isinstance(node, ast.Await) and last_name(node.value) == function.name for node in walk(block)
    )
    catcher.may_leave = any(isinstance(node, ast.Return | ast.Break | ast.Raise) for node in walk(block))
    catcher.stops = any(isinstance(node, ast.Call) and _asks_to_stop(node) for node in walk(block))
    catcher.status = frozenset(
        last_name(node.targets[0])
        for node in walk(block)
        if isinstance(node, ast.Assign) and "cancel" in ast.unparse(node.value).lower()
    ) - {""}
    handlers = statement.handlers if isinstance(statement, Try) else []
    handler = next((each for each in handlers if each.body is block), None)
    if handler is None or last_name(handler.type) != "CancelledError":
        return
    assignments = [node for node in walk([statement]) if isinstance(node, ast.Assign)]
    catcher.flags = frozenset(last_name(node.targets[0]) for node in assignments if _is_flag(node.value))
    catcher.tells = isinstance(block[-1], ast.Return) and _is_flag(block[-1].value)
    raised = [node for node in walk(function.body) if isinstance(node, ast.Raise)]
    catcher.defers = any(last_name(node.value) == handler.name for node in assignments) or any(
        last_name(node.exc) == "CancelledError" and not covers(statement, node.lineno) for node in raised
    )


def _asks_to_stop(call: ast.Call) -> bool:
    """As `process.terminate()` and `stop.set()` do."""
    name, receiver = last_name(call), getattr(call.func, "value", None)
    return name == "send_signal" or _is_cleanup(last_name(receiver) if name == "set" else name)


def _is_flag(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, bool)


def _catches(types: list[ast.expr] | None) -> Doubt | None:
    if types is None:
        return Doubt.NONE
    listed = [each for node in types for each in (node.elts if isinstance(node, ast.Tuple) else [node])]
    names = [last_name(node.value if isinstance(node, ast.Starred) else node) for node in listed]
    if _CANCELLATIONS.intersection(names):
        return Doubt.NONE
    return (
        Doubt.UNKNOWN if any(name.isupper() or name.islower() or "Cancel" in name for name in names) else None
    )


def _raising(handler: ast.ExceptHandler) -> Doubt | None:
    """None if the handler always passes the cancellation on."""
    raises = [node for node in walk(handler.body) if isinstance(node, ast.Raise)]
    jumps = any(isinstance(node, ast.Return | ast.Continue | ast.Break) for node in walk(handler.body))
    last = handler.body[-1]
    if isinstance(last, ast.Raise) and not jumps:
        return None if last_name(last.exc) in ("", handler.name, "CancelledError") else Doubt.CONVERTS
    return Doubt.SOMETIMES if raises else Doubt.NONE


def _cleanup(level: _Level, unwinding: bool) -> Iterator[ast.AST]:
    outer = level.outer
    if isinstance(outer, Try) and level.inner not in outer.finalbody:
        yield from walk(outer.finalbody)
        for handler in outer.handlers if unwinding and level.inner in outer.body else ():
            if _catches([handler.type] if handler.type else None) is not None:
                yield from walk(handler.body)
    elif isinstance(outer, ast.AsyncWith):
        yield outer
        yield from own_nodes(outer)


def _is_endless(loop: Loop) -> bool:
    """A worker's main loop, as against one that works through a list."""
    return not isinstance(loop, ast.For)


def _follow(catcher: Catcher, levels: list[_Level], block: list[ast.stmt], winding_down: bool) -> None:
    """Collect what can run once the catcher's block has. After a worker's main loop, that is cleanup."""
    jump: ast.stmt | None = block[-1] if block else None
    returned_from = ""
    for level in levels[1:]:
        outer = level.outer
        if isinstance(jump, ast.Return | ast.Break | ast.Continue):
            following = []
        else:
            winding_down |= level.is_last and catcher.tells and isinstance(level.inner, ast.If | ast.While)
            if level.is_last and isinstance(level.inner, ast.AsyncFor) and returned_from == "__anext__":
                catcher.loops_back = True
            if level.is_last and _goes_on_to_await(level.inner):
                tidy = winding_down or _only_cleans_up(level.inner, stopped=False)
                (catcher.cleanup if tidy else catcher.work).add(level.file, walk([level.inner]))
            following = _following(level)
            ends = (
                at
                for at, each in enumerate(following)
                if isinstance(each, ast.Return | ast.Break | ast.Raise)
            )
            if (end := next(ends, None)) is not None:
                following, jump = following[: end + 1], following[end]
        stopped = catcher.stops or any(last_name(node) == "cancel" for node in walk(following))
        for statement in following:
            tidy = winding_down or _only_cleans_up(statement, stopped) or _tests(statement, catcher.flags)
            tidy = tidy or not catcher.status.isdisjoint(map(last_name, own_nodes(statement)))
            (catcher.cleanup if tidy else catcher.work).add(level.file, walk([statement]))
        if isinstance(jump, ast.Raise):
            return
        if isinstance(outer, Function):
            jump, returned_from = None, outer.name
        elif isinstance(outer, Loop) and level.inner in outer.body and not isinstance(jump, ast.Return):
            if isinstance(jump, ast.Break):
                winding_down = True
            else:
                catcher.loops_back = True
                catcher.may_leave |= isinstance(outer, ast.While) and not isinstance(outer.test, ast.Constant)
                catcher.work.add(level.file, walk([outer]))
                winding_down = _is_endless(outer)
            jump = None


def _retries(levels: list[_Level]) -> bool:
    """Whether something that can catch an exception stands inside a loop."""
    outward = dropwhile(lambda level: not isinstance(level.outer, Try | ast.With), levels)
    return any(isinstance(level.outer, Loop) for level in outward)


def _following(level: _Level) -> list[ast.stmt]:
    blocks = (value for node in ast.walk(level.outer) for _, value in ast.iter_fields(node))
    block = next(value for value in blocks if isinstance(value, list) and level.inner in value)
    following: list[ast.stmt] = block[block.index(level.inner) + 1 :]
    if isinstance(level.outer, Try) and block is level.outer.body:
        following += level.outer.orelse
    return following


def _goes_on_to_await(statement: ast.stmt) -> bool:
    """Whether a statement can pause again after one of its awaits, as `if await a(): await b()` can."""
    nodes = list(walk([statement]))
    pauses = sum(isinstance(node, ast.Await | ast.AsyncFor | ast.AsyncWith) for node in nodes)
    repeats = any(
        isinstance(node, _REPEATING) and any(isinstance(each, ast.Await) for each in walk([node]))
        for node in nodes
    )
    return pauses > 1 or repeats


def _tests(statement: ast.stmt, flags: frozenset[str]) -> bool:
    return isinstance(statement, ast.If) and not flags.isdisjoint(map(last_name, ast.walk(statement.test)))


def _only_cleans_up(statement: ast.stmt, stopped: bool) -> bool:
    """Once something has been `stopped`, waiting for its end is cleanup too."""
    awaited = [node.value for node in walk([statement]) if isinstance(node, ast.Await)]
    return bool(awaited) and all(
        any(_is_cleanup(last_name(node)) for node in ast.walk(value) if isinstance(node, ast.Call))
        or _is_sentinel(value)
        or (stopped and (not isinstance(value, ast.Call) or last_name(value) in _WAITS_FOR_AN_END))
        for value in awaited
    )


def _is_sentinel(value: ast.expr) -> bool:
    """Whether a producer tells its consumers that it has ended, as with `put(None)` or `put(DONE)`."""
    match value:
        case ast.Call(func=ast.Attribute(attr="put"), args=[item]):
            return ast.unparse(item) == "None" or last_name(item).isupper()
    return False


def _is_cleanup(name: str) -> bool:
    return name == "__aexit__" or not _CLEANUP_WORDS.isdisjoint(name_words(name))

"""Finding the line that made a coroutine. Python notes only where it was dropped."""

import ast
import builtins
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from aiowhy.model import NONE
from aiowhy.model.places import NO_SITE, Site
from aiowhy.rules.run import Run
from aiowhy.rules.syntax import Function, bare_name, last_name, mentions, name_words, walk
from aiowhy.rules.uses import Use, calls_in

# Through how many calls a dropped local is followed back.
_DEEPEST = 3
_STORED = (Use.OPENED, Use.KEPT)
_UNAWAITED = (Use.PASSED, *_STORED)


class Made(Enum):
    CALLED = auto()
    # The function was passed to something that called it.
    PASSED = auto()
    # The line awaits the function, so a decorator between them made the coroutine.
    WRAPPED = auto()
    # The line is only where it was dropped, or where its function is defined.
    UNKNOWN = auto()


@dataclass(frozen=True)
class _Call:
    file: str
    node: ast.Call
    use: Use
    # Whether what it calls is in a variable, and so could be any function.
    indirect: bool

    @property
    def site(self) -> Site:
        return Site(self.file, self.node.lineno, "", True, False)


class Origin:
    """The search for one row of `dropped_coroutines`."""

    def __init__(self, run: Run, row: int) -> None:
        sites, dropped = run.model.sites, run.model.table("dropped_coroutines")
        self._run, self._syntax, self._step = run, run.syntax, dropped.step[row]
        self._coroutine, self._dropper = sites[dropped.coroutine[row]], sites[dropped.innermost[row]]
        self._name, self._site = bare_name(self._coroutine), sites[dropped.site[row]]
        self._around = [dropped.site[row], *run.sites_around(self._step)]
        self._statement = run.syntax.expressions(self._site)
        self._here = [call for call in self._calls_around(self._site) if call.node in self._statement]

    def find(self) -> tuple[Site, Made]:
        dropper = self._dropper
        # What a function held is dropped in its caller, and uvloop.run() is the caller of `main`.
        in_library = dropper.file and not (dropper.is_user or dropper.is_asyncio)
        if not self._coroutine.is_user and in_library and dropper.function != "run.<locals>.wrapper":
            return self._given_to_library() or NO_SITE, Made.CALLED
        return next(((site, made) for site, made in self._guesses() if site), (NO_SITE, Made.UNKNOWN))

    def _given_to_library(self) -> Site | None:
        """A library's own coroutine, which the library dropped, is the user's only on strong evidence."""
        given = [call for call in self._here if not _awaits(ast.walk(call.node.func))]
        on_its_line = self._best(given, Use.HANDED, *_UNAWAITED, Use.DISCARDED)
        # A handler's locals are dropped in the framework that called it.
        return on_its_line or self._nearest(*_STORED, only=self._is_telling)

    def _guesses(self) -> Iterator[tuple[Site | None, Made]]:
        """The surest first. A result that is discarded at once can only come from the dropping line."""
        run, name, site, is_users = self._run, self._name, self._site, self._coroutine.is_user
        yield self._best(self._here, *_UNAWAITED, Use.DISCARDED), Made.CALLED
        for line in mentions(self._statement, name):
            yield Site(site.file, line, "", True, False), Made.PASSED
        by_user = site.is_user and site == self._dropper
        discards = by_user and self._discards()
        if discards and any(call.indirect for call in self._here):
            yield site, Made.CALLED
        yield self._nearest(*_UNAWAITED), Made.CALLED
        if is_users and not discards:
            yield run.mention_near(name, self._around), Made.PASSED
        yield self._anywhere(*_UNAWAITED), Made.CALLED
        if discards:
            yield site, Made.CALLED
        yield self._best(self._here, Use.HANDED), Made.CALLED
        yield _sole([call for calls in self._near for call in calls if self._may_be_it(call)]), Made.CALLED
        yield self._nearest(Use.HANDED), Made.CALLED
        if is_users:
            yield self._anywhere(Use.HANDED), Made.CALLED
            if self._syntax.decorator(self._coroutine):
                yield self._best(self._here, Use.AWAITED), Made.WRAPPED
            yield run.passed_by_name(name), Made.PASSED
            yield (site, Made.UNKNOWN) if site.is_user else (self._coroutine, self._at_definition())
        elif by_user and self._coroutine.is_asyncio:
            yield site, Made.UNKNOWN

    def _at_definition(self) -> Made:
        """With no line of the user's in a callback, the loop called it, as it does a protocol's methods."""
        model, step = self._run.model, self._step
        in_callback = step != NONE and model.steps.task[step] == NONE
        by_loop = in_callback and bare_name(model.sites[model.steps.callback[step]]) == self._name
        return Made.PASSED if by_loop else Made.UNKNOWN

    def _discards(self) -> bool:
        path = self._syntax.path(self._site)
        is_kind = bool(path) and isinstance(path[-1], ast.Expr | ast.If | ast.While | ast.Assert)
        return is_kind and not _awaits(self._statement)

    def _calls_around(self, site: Site) -> list[_Call]:
        function = self._syntax.function(site)
        if function:
            return _calls_of(site.file, function)
        return [_Call(site.file, node, use, False) for node, use in calls_in(self._syntax.path(site))]

    @cached_property
    def _near(self) -> list[list[_Call]]:
        """The calls of the dropping function, of what its line called, and of what its step ran."""
        sites = self._run.model.sites
        callers, callees = self._here, dict[Function, list[_Call]]()
        for _ in range(_DEEPEST):
            names = {last_name(call.node) for call in callers}
            found = [each for name in sorted(names - {""}) for each in self._syntax.definitions(name)]
            new = {function: _calls_of(file, function) for file, function in found if function not in callees}
            callers = [call for calls in new.values() for call in calls]
            callees |= new
        own, *around = (self._reached_first(sites[site]) for site in self._around)
        return [own, *callees.values(), *around]

    def _reached_first(self, site: Site) -> list[_Call]:
        """The calls before the site, latest first, and then those after it."""
        calls = self._calls_around(site)
        reached = self._syntax.last_line_run(site) if calls else 0
        return sorted(calls, key=lambda call: (call.node.lineno > reached, abs(call.node.lineno - reached)))

    def _named(self, calls: list[_Call], uses: tuple[Use, ...]) -> list[_Call]:
        named = [call for call in calls if call.use in uses and last_name(call.node) == self._name]
        return list(filter(self._fits, named)) or named

    def _best(self, calls: list[_Call], *uses: Use) -> Site | None:
        named = self._named(calls, uses)
        return max(named, key=lambda call: call.use).site if named else None

    def _nearest(self, *uses: Use, only: Callable[[_Call], bool] | None = None) -> Site | None:
        return next(filter(None, (self._best([*filter(only, calls)], *uses) for calls in self._near)), None)

    def _anywhere(self, *uses: Use) -> Site | None:
        """Far away, only a sole call counts."""
        calls = [call for each in self._syntax.functions(self._name) for call in _calls_of(*each)]
        named = [call for call in self._named(calls, uses) if self._is_telling(call)]
        return _sole(named) or _sole([call for call in named if call.use in _STORED])

    def _is_telling(self, call: _Call) -> bool:
        """The names of a library's methods, such as `get`, are common, and need a fitting receiver."""
        is_function = isinstance(call.node.func, ast.Name) and "." not in self._coroutine.function
        return self._coroutine.is_user or is_function or self._fits(call)

    def _fits(self, call: _Call) -> bool:
        """Whether the receiver is named after the coroutine's class, as `resp` is after ClientResponse."""
        owner = name_words(self._coroutine.name.rpartition(".")[0])
        receiver = name_words(last_name(getattr(call.node.func, "value", None)))
        return any(word.startswith(start) for word in owner for start in receiver[-1:])

    def _may_be_it(self, call: _Call) -> bool:
        """Whether a call under another name can have made it."""
        if self._coroutine.is_user:
            return call.indirect and call.use in _UNAWAITED
        if call.use != Use.KEPT:
            return False
        if isinstance(call.node.func, ast.Name):
            name = call.node.func.id
            is_other = hasattr(builtins, name) or not name.islower() or self._syntax.definitions(name)
            return self._coroutine.is_asyncio and not is_other
        # A library's plain method can return the coroutine of a private one.
        return self._name.startswith("_") and self._fits(call)


def _calls_of(file: str, function: Function) -> list[_Call]:
    nodes = list(walk([function.args, *function.body]))
    variables = {node.arg for node in nodes if isinstance(node, ast.arg)}
    variables |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}

    def is_indirect(called: ast.expr) -> bool:
        return (
            called.id in variables if isinstance(called, ast.Name) else not isinstance(called, ast.Attribute)
        )

    calls = [_Call(file, node, use, is_indirect(node.func)) for node, use in calls_in(function.body)]
    return sorted(calls, key=lambda call: call.node.lineno)


def _sole(calls: list[_Call]) -> Site | None:
    sites = {call.site for call in calls}
    return sites.pop() if len(sites) == 1 else None


def _awaits(nodes: Iterable[ast.AST]) -> bool:
    return any(isinstance(node, ast.Await) for node in nodes)

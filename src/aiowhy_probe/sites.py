"""Sites: numbered places in code, and whether each is the user's."""

import inspect
import linecache
import os
import sys
from collections.abc import Iterable
from functools import partial
from itertools import count, pairwise
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MethodType
from typing import Any

from aiowhy_probe.format import YIELD
from aiowhy_probe.waits import LIBRARY_WAITS, wait_in

LIBRARY, USER, ASYNCIO, PROBE, STEP_BOUNDARY = range(5)

# The file names that hooks run under. `warnings` and `logging` skip frames whose file name holds both
# "importlib" and "_bootstrap", so a hook never takes the blame that the frame above it would have had.
HOOK_FILE = "<aiowhy hook, skipped like importlib._bootstrap>"
STEP_FILE = "<aiowhy step, skipped like importlib._bootstrap>"

_INSTALL_FOLDERS = frozenset({"site-packages", "dist-packages"})
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_ASYNCIO = os.path.join(_STANDARD_LIBRARY, "asyncio", "")
_PROBE = os.path.dirname(__file__) + os.sep
_AIOWHY = os.path.join(os.path.dirname(os.path.dirname(__file__)), "aiowhy", "")
_SCRIPTS = os.path.dirname(sys.executable or "")
_TYPED_CODE = ("<string>", "<stdin>", "<ipython-input", "<python-input", "<console>")
# Programs that compile code without end must not make the probe grow without end.
_MOST_CODES = 100_000

own_packages: set[str] = set()


class _Owners(dict[str, int]):
    def __missing__(self, file: str) -> int:
        if len(self) > _MOST_CODES:
            self.clear()
        owner = self[file] = _owner_of(file)
        return owner


def _owner_of(file: str) -> int:
    if file == STEP_FILE:
        return STEP_BOUNDARY
    if file == HOOK_FILE or file.startswith(_PROBE):
        return PROBE
    if file.startswith(_ASYNCIO):
        return ASYNCIO
    if file.startswith("<"):
        return USER if file.startswith(_TYPED_CODE) else LIBRARY
    parts = file.split(os.sep)
    for folder, package in pairwise(parts):
        if folder in _INSTALL_FOLDERS:
            return USER if package.removesuffix(".py") in own_packages else LIBRARY
    if file.startswith((_STANDARD_LIBRARY, _AIOWHY)) or file.endswith((".pyx", ".pxi")):
        return LIBRARY
    if file.endswith(".py"):
        return USER
    # A tool's launcher, or code that a library has compiled under a name of its choosing.
    return (
        LIBRARY if os.path.dirname(file) == _SCRIPTS or not (os.path.exists(file) or os.sep in file) else USER
    )


owners = _Owners()
# Files met so far that are not the user's, and the libraries' among them. A walk passes these frames quickly.
foreign_files: set[str] = set()
library_files: set[str] = set()

_next_site = count(1).__next__
# Every site so far, as [site, file, line, function, owner], and the code that each lies in.
defined: list[tuple[list[Any], CodeType | None]] = []
_by_place: dict[tuple[str, int, str], int] = {}


def _site(file: str, line: int, function: str, owner: int, code: CodeType | None) -> int:
    site = _by_place.get((file, line, function))
    if site is None:
        if len(_by_place) > _MOST_CODES * 10:
            return 0
        site = _by_place[file, line, function] = _next_site()
        path = file if file.startswith("<") or not file else os.path.abspath(file)
        defined.append(([site, path, line, function, owner], code if owner == USER else None))
    return site


class Pause:
    """An await of the user's. While it is directly in `code`, its task has yielded or waits for `wait`."""

    __slots__ = ("code", "on_wait", "on_yield", "site")

    def __init__(self, site: int, code: CodeType | None, wait: int) -> None:
        self.site, self.code = site, code
        self.on_yield, self.on_wait = (site, YIELD), (site, wait)


_NOT_MET = Pause(0, None, 0)


class CodeSites:
    """The sites of one code object, by instruction offset.

    Hot paths spell a lookup `sites.known[offset] or sites[offset]`, which seldom makes a call.
    """

    __slots__ = ("code", "entry", "known", "name", "owner", "pauses", "wait")

    def __init__(self, code: CodeType) -> None:
        # Held, so that the id which finds this object cannot pass to other code.
        self.code = code
        self.name = code.co_qualname
        # The methods that `dataclasses` writes have the same file name as the code of `python -c`.
        self.owner = LIBRARY if self.name.startswith("__create_fn__.") else owners[code.co_filename]
        is_placed = self.owner < PROBE and code.co_name != "<module>"
        self.entry = self._at_line(code.co_firstlineno) if is_placed else 0
        # One more than the code has, for the offset -1 of a frame that has not begun.
        self.known = [0] * (len(code.co_code) + 1)
        # For the user's code, what `hooks.pauses` has learned of each await.
        self.pauses = [_NOT_MET] * len(self.known) if self.owner == USER else []
        self.wait = wait_in(code) if self.owner == ASYNCIO else LIBRARY_WAITS.get(self.name, 0)
        if owners[code.co_filename] in (LIBRARY, ASYNCIO, PROBE) and len(foreign_files) < _MOST_CODES:
            foreign_files.add(code.co_filename)
            if self.owner == LIBRARY:
                library_files.add(code.co_filename)

    def _at_line(self, line: int) -> int:
        return _site(self.code.co_filename, line, self.name, self.owner, self.code)

    def __getitem__(self, offset: int) -> int:
        if not self.known[offset]:
            lines = (line for start, end, line in self.code.co_lines() if line and start <= offset < end)
            self.known[offset] = self._at_line(next(lines, self.code.co_firstlineno))
        return self.known[offset]


# By id: hashing a code object reads all of it.
by_code: dict[int, CodeSites] = {}
known_code = by_code.get


def sites_of(code: CodeType) -> CodeSites:
    found = known_code(id(code))
    if found is None:
        if len(by_code) > _MOST_CODES:
            by_code.clear()
        found = by_code[id(code)] = CodeSites(code)
    return found


def frame_site(frame: FrameType) -> int:
    sites = known_code(id(frame.f_code)) or sites_of(frame.f_code)
    return sites.known[frame.f_lasti] or sites[frame.f_lasti]


def user_site(frame: FrameType | None, depths: range = range(sys.maxsize)) -> int:
    """The innermost line of the user's code on this stack, within the current step and `depths`."""
    for _ in depths:
        if frame is None:
            break
        code = frame.f_code
        if code.co_filename not in foreign_files:
            sites = known_code(id(code)) or sites_of(code)
            if sites.owner == USER:
                return sites.known[frame.f_lasti] or sites[frame.f_lasti]
            if sites.owner == STEP_BOUNDARY:
                break
        frame = frame.f_back
    return 0


def user_and_entry_sites(frame: FrameType | None, entry: int = 0) -> tuple[int, int]:
    """The user's line, and the way in: the outermost asyncio function, or the library line that called it."""
    while frame is not None:
        sites = known_code(id(frame.f_code)) or sites_of(frame.f_code)
        owner = sites.owner
        if owner == ASYNCIO:
            entry = sites.entry
        elif owner == USER:
            return sites.known[frame.f_lasti] or sites[frame.f_lasti], entry
        elif owner == LIBRARY:
            return user_site(frame.f_back), sites.known[frame.f_lasti] or sites[frame.f_lasti]
        elif owner == STEP_BOUNDARY:
            break
        frame = frame.f_back
    return 0, entry


def callable_site(function: Any) -> int:
    """Where a callable is defined. No code of the program runs to find out."""
    while True:
        form = type(function)
        if form is MethodType:
            function = function.__func__
            form = type(function)
        if form is FunctionType:
            sites = known_code(id(function.__code__)) or sites_of(function.__code__)
            if sites.owner != PROBE or not hasattr(function, "__wrapped__"):
                return sites.entry
            function = function.__wrapped__
        elif form is MethodType:
            continue
        elif form is partial:
            function = function.func
        elif issubclass(form, BuiltinFunctionType) or form.__name__.endswith(
            ("_descriptor", "function_or_method")
        ):
            return named_site(function.__qualname__)
        elif type(call := inspect.getattr_static(form, "__call__", None)) is FunctionType:
            function = call
        else:
            return named_site(form.__qualname__)


def renamed_site(sites: CodeSites, name: str) -> int:
    """The entry of a function that goes by another name, as a decorator's wrapper does."""
    return _site(sites.code.co_filename, sites.code.co_firstlineno, name, sites.owner, sites.code)


def named_site(name: str) -> int:
    """A site for compiled code, which has a name and no lines."""
    return _by_place.get(("", 0, name)) or _site("", 0, name, LIBRARY, None)


def cited_lines(definitions: Iterable[tuple[list[Any], CodeType | None]]) -> dict[str, dict[int, str]]:
    """The source of the user's functions that hold these sites.

    Of a module's top level, where keys and passwords tend to stand, only the cited lines are taken.
    """
    cited: dict[str, dict[int, str]] = {}
    seen: set[int] = set()
    for (_, path, line, _, _), code in definitions:
        if code is None:
            continue
        if code.co_name == "<module>":
            first = last = line
        elif id(code) in seen:
            continue
        else:
            seen.add(id(code))
            first = code.co_firstlineno
            last = max((end for _, end, _, _ in code.co_positions() if end), default=line)
        lines = linecache.getlines(code.co_filename if code.co_filename.startswith("<") else path)
        numbered = enumerate(lines[first - 1 : last], first)
        cited.setdefault(path, {}).update({number: text.rstrip("\r\n") for number, text in numbered})
    return cited

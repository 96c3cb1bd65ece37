"""Places in code, with the source that the trace holds for them."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aiowhy.model.table import Flags

_LONGEST_STATEMENT = 6
_INSTALLED = re.compile(r".*(?:site|dist)-packages[/\\](\w+)")


@dataclass(frozen=True, slots=True)
class Site:
    file: str
    line: int
    # The qualified name of the function.
    function: str
    is_user: bool
    is_asyncio: bool

    @property
    def name(self) -> str:
        """The function's name, without the functions that enclose it."""
        return self.function.rpartition("<locals>.")[2]

    @property
    def is_probe(self) -> bool:
        return self.file.startswith("<aiowhy") or "aiowhy_probe" in self.file

    @property
    def package(self) -> str:
        """The installed package that it lies in, if any."""
        found = _INSTALLED.search(self.file)
        return found[1] if found else ""


NO_SITE = Site("", 0, "", False, False)


def callback_name(callback: Site) -> str:
    is_unseen = not callback.file and callback.name.endswith("callback")
    return callback.name if is_unseen else f"callback {callback.name}".strip()


class Sites:
    """Equal places in different processes are one site."""

    def __init__(self) -> None:
        self._all = [NO_SITE]
        self._index = {NO_SITE: 0}
        # The lines of the user's files that the trace holds: whole functions, and cited top-level lines.
        self.source: dict[str, dict[int, str]] = {}

    def add(self, site: Site) -> int:
        if site not in self._index:
            self._index[site] = len(self._all)
            self._all.append(site)
        return self._index[site]

    def __getitem__(self, index: int | np.integer) -> Site:
        return self._all[index]

    def __len__(self) -> int:
        return len(self._all)

    def flags(self, test: Callable[[Site], bool]) -> Flags:
        """`test` for every site, to be indexed with a column of sites."""
        return np.array([test(site) for site in self._all], np.bool_)

    @cached_property
    def is_user(self) -> Flags:
        return self.flags(lambda site: site.is_user)

    def code(self, index: int | np.integer) -> str:
        """The site's line of source, stripped. Empty where the trace has none."""
        site = self._all[index]
        return self.source.get(site.file, {}).get(site.line, "").strip()

    def statement(self, index: int | np.integer) -> str:
        """The same, joined with the next few lines while a bracket is open."""
        site, text = self._all[index], self.code(index)
        source = self.source.get(site.file, {})
        for line in range(site.line + 1, site.line + _LONGEST_STATEMENT):
            if (
                "#" in text
                or line not in source
                or sum(map(text.count, "([{")) <= sum(map(text.count, ")]}"))
            ):
                break
            rest = source[line].strip()
            if rest.startswith(tuple(")]}")):
                text = text.removesuffix(",")
            elif not text.endswith(tuple("([{")):
                text += " "
            text += rest
        return text

    def mentions(self, name: str) -> bool:
        """Whether the source that the trace holds has this name in it."""
        return name in self._names

    @cached_property
    def _names(self) -> set[str]:
        return {
            name for lines in self.source.values() for name in re.findall(r"\w+", " ".join(lines.values()))
        }

    @cached_property
    def _short_names(self) -> dict[str, str]:
        files = {site.file for site in self._all if site.is_user}
        names = [os.path.basename(file) for file in files]
        shared = {name for name in names if names.count(name) > 1}
        return {
            file: "/".join(file.split(os.sep)[-2 if os.path.basename(file) in shared else -1 :])
            for file in files
        }

    def short_file(self, file: str) -> str:
        return self._short_names.get(file) or "/".join(file.split(os.sep)[-2:])

    def location(self, index: int | np.integer) -> str:
        """As in `app.py:12`."""
        site = self._all[index]
        return f"{self.short_file(site.file)}:{site.line}"

    def place(self, index: int | np.integer) -> str:
        """For a sentence: `line 12` when the user's code is one file, else `app.py:12`."""
        site = self._all[index]
        return f"line {site.line}" if site.is_user and len(self._short_names) == 1 else self.location(index)

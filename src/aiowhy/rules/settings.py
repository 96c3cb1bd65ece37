"""The `[tool.aiowhy]` table of pyproject.toml."""

import math
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatch
from glob import escape
from pathlib import Path
from typing import Any

from aiowhy.errors import AiowhyError
from aiowhy.rules.finding import RULES

_KEYS = ("ignore", "per-file-ignores", "blocked-loop-ms")


@dataclass(frozen=True)
class Settings:
    ignore: frozenset[str] = frozenset()
    # By a pattern for absolute paths.
    per_file_ignores: Mapping[str, frozenset[str]] = field(default_factory=dict)
    blocked_seconds: float = 0.1

    def ignores(self, rule: str, file: str) -> bool:
        return any(rule in rules and fnmatch(file, files) for files, rules in self.per_file_ignores.items())


def known_rules(names: Iterable[str], where: str) -> frozenset[str]:
    rules = frozenset(names)
    if unknown := sorted(rules.difference(RULES)):
        raise AiowhyError(f"{where}: unknown rule {unknown[0]!r}; the rules are {', '.join(sorted(RULES))}")
    return rules


def load_settings(folder: str | os.PathLike[str] = ".") -> Settings:
    """From the nearest pyproject.toml with a `[tool.aiowhy]` table, in `folder` or above it."""
    start = Path(folder).resolve()
    for path in (parent / "pyproject.toml" for parent in (start, *start.parents)):
        if os.path.isfile(path) and (table := _table_of(path)) is not None:
            return _parse(table, path)
    return Settings()


def _table_of(path: Path) -> object:
    try:
        text = path.read_bytes()
        # What is wrong in a file that does not mention us is not ours to refuse.
        tools = tomllib.loads(text.decode("utf-8-sig")).get("tool") if b"aiowhy" in text else None
    except (OSError, ValueError) as error:
        raise AiowhyError(f"cannot read {path}: {error}") from None
    return tools.get("aiowhy") if isinstance(tools, dict) else None


def _parse(table: Any, path: Path) -> Settings:
    where = f"[tool.aiowhy] in {path}"
    if not isinstance(table, dict):
        raise AiowhyError(f"{where} must be a table")
    if unknown := [key for key in table if key not in _KEYS]:
        raise AiowhyError(f"{where}: unknown key {unknown[0]!r}; the keys are {', '.join(_KEYS)}")
    limit = table.get("blocked-loop-ms", Settings.blocked_seconds * 1000)
    if type(limit) not in (int, float) or not 0 < limit < math.inf:
        raise AiowhyError(f"{where}: blocked-loop-ms must be a number above 0")
    by_file = table.get("per-file-ignores", {})
    if not isinstance(by_file, dict):
        raise AiowhyError(f"{where}: per-file-ignores must be a table of path patterns")
    folder = escape(str(path.parent))
    return Settings(
        ignore=_rule_list(table.get("ignore", []), f"{where}, ignore"),
        per_file_ignores={
            os.path.normpath(os.path.join(folder, files)): _rule_list(rules, f"{where}, {files}")
            for files, rules in by_file.items()
        },
        blocked_seconds=limit / 1000,
    )


def _rule_list(value: object, where: str) -> frozenset[str]:
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise AiowhyError(f"{where}: expected a list of rule names")
    return known_rules(value, where)

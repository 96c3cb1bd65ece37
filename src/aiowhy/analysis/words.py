"""Numbers and lists, as a sentence has them."""

from collections.abc import Sequence
from math import ceil

MOST_NAMED = 3
_MOST_SHORTFALL = 0.00045
_LONGEST_MESSAGE = 200


def duration(seconds: float) -> str:
    """To about three digits: `0.2 ms`, `101 ms`, `1.5 s`."""
    milliseconds = seconds * 1000
    if abs(milliseconds) < 9.95:
        return f"{milliseconds:.1f} ms"
    if abs(milliseconds) < 999.5:
        return f"{milliseconds:.0f} ms"
    if seconds < 99.95:
        return f"{seconds:.3g} s"
    return f"{seconds:,.0f} s"


def setting(seconds: float) -> str:
    """A duration that the user wrote down, such as a sleep's: `5 ms`, not `5.0 ms`."""
    if seconds == float("inf"):
        return "ever"
    # A timer's deadline is worked out a moment before it is noted, so its delay reads a little short.
    whole = ceil(seconds * 1000) / 1000 if 0 < seconds < 1 else seconds
    is_short = whole - seconds < min(_MOST_SHORTFALL, whole / 8)
    return duration(whole if is_short else round(seconds, 4)).replace(".0 ms", " ms")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith(("s", "ch")) else "s")


def listed(items: Sequence[str], total: int | None = None, most: int = MOST_NAMED) -> str:
    """`a, b and c`, or `a, b, c and 7 more`. `total` counts items that were not even named."""
    total = len(items) if total is None else total
    named = list(items[:most])
    if total > len(named):
        named.append(f"{total - len(named):,} more")
    return " and ".join(filter(None, [", ".join(named[:-1]), *named[-1:]]))


def error(kind: str, message: str) -> str:
    """An exception on one line, as in `ValueError: 2 errors ↵ no price ↵ no name`."""
    lines = filter(None, map(str.strip, message.splitlines()))
    return ": ".join(filter(None, [kind, clipped(" ↵ ".join(lines), _LONGEST_MESSAGE)]))


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"

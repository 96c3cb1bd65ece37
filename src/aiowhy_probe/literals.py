"""Cited source without its string literals, since a literal that is printed or raised is output too."""

import linecache
import re
from functools import lru_cache

_COMMENT_OR_STRING = r"""(?s)#[^\n]*|('''|\"\"\")(?:\\.|.)*?\1|(['"])(?:\\.|[^\\\n])*?\2"""


def masked(source: dict[str, dict[int, str]]) -> dict[str, dict[int, str]]:
    """Takes and gives lines by file and number."""
    return {
        path: {number: _masked_lines(path).get(number, "") for number in lines}
        for path, lines in source.items()
    }


@lru_cache(maxsize=1024)
def _masked_lines(path: str) -> dict[int, str]:
    # The whole file, since a cited line can lie inside a string.
    text = re.sub(_COMMENT_OR_STRING, _mask, "".join(linecache.getlines(path)))
    return dict(enumerate(text.split("\n"), 1))


def _mask(match: re.Match[str]) -> str:
    quote = match[1] or match[2]
    if not quote:
        return match[0]
    breaks = ("\n" if match[1] else "\\\n") * match[0].count("\n")
    return f"{quote}...{breaks}{quote}"

"""Sizes in bytes, as users write them."""

import re

from aiowhy.errors import AiowhyError

_SIZE = re.compile(r"(\d{1,18}(?:\.\d*)?|\.\d+) *(?:([kmgt])(i?))?b?", re.IGNORECASE | re.ASCII)


def parse_size(text: str) -> int:
    """`500MB` and `500M` count in thousands, `500MiB` in 1024s."""
    match = _SIZE.fullmatch(text.strip())
    if match is None:
        raise AiowhyError(f"{text} is not a size, such as 500MB or 2GB")
    number, prefix, binary = match.groups()
    power = " kmgt".index((prefix or " ").lower())
    return round(float(number) * int((1024 if binary else 1000) ** power))

"""Users' text, made safe to write to a terminal."""

import re

# Control characters, direction overrides and lone surrogates. Joiners stay, for emoji and Indic scripts.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` on one line, with whatever a terminal would act on spelled out as an escape."""
    if text.isprintable():
        return text
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.expandtabs(4))

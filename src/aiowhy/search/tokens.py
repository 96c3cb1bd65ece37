"""A timing as a short word: `t1-`, then base 32 of some variable-length numbers and a check byte."""

import base64
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from aiowhy.errors import AiowhyError
from aiowhy_probe.timing.plan import FAST_FORWARD, REAL, VIRTUAL, Plan

VERSION = 1
# Every delay is a whole number of these.
UNITS_PER_SECOND = 10_000

_CLOCKS = {VIRTUAL: 0, REAL: 1, FAST_FORWARD: 8}
_LENGTHENS_SLEEPS, _ENDLESS = 2, 4
_LONGEST_NUMBER = 2**64


class Token(NamedTuple):
    plan: Plan
    # A digest of how the run failed.
    failure: int
    # Whether the run has to be stopped from outside.
    endless: bool


def digest(*parts: str) -> int:
    return zlib.crc32("\0".join(parts).encode(errors="replace")) & 0x7F


def encode(plan: Plan, failure: int, endless: bool) -> str:
    flags = _CLOCKS[plan.clock] + _LENGTHENS_SLEEPS * plan.lengthens_sleeps + _ENDLESS * endless
    numbers = [flags, plan.seed or 0, failure]
    for key, seconds in sorted(plan.delays.items()):
        numbers += [key, round(seconds * UNITS_PER_SECOND)]
    body = b"".join(map(_pack, numbers))
    return f"t{VERSION}-" + base64.b32encode(body + _check(body)).decode().rstrip("=").lower()


def decode(text: str) -> Token:
    version, dash, letters = text.strip().lower().partition("-")
    if not (dash and version[:1] == "t" and version[1:].isdecimal()):
        raise AiowhyError(f"not a token of `aiowhy explore`: {text}")
    if version != f"t{VERSION}":
        raise AiowhyError(f"this token is of version {version[1:]}, and this aiowhy reads version {VERSION}")
    try:
        data = base64.b32decode(letters.upper() + "=" * (-len(letters) % 8))
        flags, seed, failure, *rest = _unpack(data[:-2])
        delays = {key: units / UNITS_PER_SECOND for key, units in zip(rest[::2], rest[1::2], strict=True)}
    except ValueError:
        data = b""
    if not data or data[-2:] != _check(data[:-2]):
        raise AiowhyError(f"this token is cut short or mistyped: {text}")
    clock = next((clock for clock, flag in _CLOCKS.items() if flags & flag), VIRTUAL)
    plan = Plan(delays, clock, seed, lengthens_sleeps=bool(flags & _LENGTHENS_SLEEPS))
    return Token(plan, failure, bool(flags & _ENDLESS))


def _check(body: bytes) -> bytes:
    return (zlib.crc32(body) & 0xFFFF).to_bytes(2)


def _pack(number: int) -> bytes:
    """Seven bits to a byte, low bits first. A set top bit means that more follow."""
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _pack(number >> 7)


def _unpack(data: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number |= (byte & 127) << shift
        shift += 7
        if number >= _LONGEST_NUMBER:
            raise ValueError("too large")
        if byte < 128:
            yield number
            number = shift = 0

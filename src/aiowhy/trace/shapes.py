"""What the JSON in a segment must look like. Kinds, tables and fields that are not listed pass."""

from typing import Any

# A shape is a type, a tuple (a row), a list (of one shape), or a dict: of required fields, or of any key.
_NOTES: dict[str, Any] = {
    "process": {
        "pid": int,
        "parent_pid": int,
        "python": str,
        "epoch": float,
        "keeps_text": bool,
        "earlier_steps": int,
    },
    "loop": {"loop": int, "type": str, "thread": str},
    "sites": {"sites": [(int, str, int, str, int)], "source": {str: {int: str}}},
    "clipped": {"characters": int},
    "fault": {"error": str},
    "unmade": {"task": int},
    "exit": {"pid": int, "time": float, "status": int, "timed_out": bool, "signals": [int]},
}
_ERROR = {"type": str, "message": str, "traceback": [int]}
_VALUES: dict[str, Any] = {
    "names": str,
    "output": str,
    "failures": _ERROR,
    "errors": _ERROR,
}
_CONTENTS = {"notes": [{"kind": str}], "blocks": [(str, int, int)], "values": {str: list}}
_LARGEST_NUMBER = 2**63 - 1


def is_well_formed(contents: Any) -> bool:
    return (
        _fits(contents, _CONTENTS)
        and all(_fits(note, _NOTES.get(note["kind"], dict)) for note in contents["notes"])
        and all(
            _fits(values, [_VALUES[name]]) for name, values in contents["values"].items() if name in _VALUES
        )
    )


def _fits(value: Any, shape: Any) -> bool:
    if shape is int:
        return type(value) is int and abs(value) <= _LARGEST_NUMBER
    if type(shape) is type:
        return type(value) is shape
    if type(shape) is dict:
        return type(value) is dict and _fields_fit(value, shape)
    if type(value) is not list:
        return False
    if type(shape) is tuple:
        return len(value) == len(shape) and all(map(_fits, value, shape, strict=True))
    if shape == [str]:
        # Printed text comes in millions.
        return set(map(type, value)) <= {str}
    return all(_fits(item, shape[0]) for item in value)


def _fields_fit(fields: dict[str, Any], shape: dict[Any, Any]) -> bool:
    if int in shape:
        return all(
            key.isdecimal() and len(key) < 10 and _fits(item, shape[int]) for key, item in fields.items()
        )
    if str in shape:
        return all(_fits(item, shape[str]) for item in fields.values())
    return all(name in fields and _fits(fields[name], field) for name, field in shape.items())

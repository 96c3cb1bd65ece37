"""An exception's message, without running code of the user's that could have an effect."""

from dis import get_instructions
from functools import lru_cache
from types import CodeType, FunctionType

from aiowhy_probe import sites

_ACTING = ("CALL", "STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL", "STORE_SUBSCR")
_PLAIN = (str, int, float)


def message_of(error: BaseException) -> str:
    """`str(error)`, or else its plain arguments."""
    try:
        arguments = error.args
        if _only_formats(type(error).__str__) and all(map(_is_safe_to_show, arguments)):
            return str(error)
        return ", ".join([str(each) for each in arguments if type(each) in _PLAIN])
    except Exception:
        return ""


def _is_safe_to_show(value: object) -> bool:
    return _only_formats(type(value).__str__) and _only_formats(type(value).__repr__)


def _only_formats(method: object) -> bool:
    if type(method) is not FunctionType or sites.owners[method.__code__.co_filename] != sites.USER:
        return True
    return not _acts(method.__code__)


@lru_cache
def _acts(code: CodeType) -> bool:
    return any(each.opname.startswith(_ACTING) for each in get_instructions(code))

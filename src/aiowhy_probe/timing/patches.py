"""Replacements that can be taken back, apart from the recorder's."""

import gc
import sys
from collections.abc import Callable, Mapping
from functools import partial, update_wrapper
from typing import Any

from aiowhy_probe.hooks.patching import patch, unseen

# They measure or wait for the run, and are no part of it.
_KEEP_REAL_TIME = ("aiowhy", "_pytest", "pytest_timeout", "xdist", "execnet", "pydevd", "_pydev", "debugpy")


class Patches:
    def __init__(self) -> None:
        self._undo: list[Callable[[], None]] = []

    def set(self, owner: Any, name: str, value: Any) -> None:
        patch(owner, name, value, self._undo)

    def replace(self, owner: Any, name: str, hook: Callable[..., Any]) -> None:
        self.set(owner, name, unseen(update_wrapper(hook, getattr(owner, name))))

    def set_on_builtin(self, owner: type, values: Mapping[str, Any]) -> None:
        """From Python 3.13 such a type keeps its attributes where `setattr` does not reach."""
        import ctypes

        (attributes,) = gc.get_referents(vars(owner))

        def assign(assigned: Mapping[str, Any]) -> None:
            attributes.update(assigned)
            ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyType_Modified", ctypes.pythonapi))(owner)

        self._undo.append(partial(assign, {name: attributes[name] for name in values}))
        assign(values)

    def rebind(self, replacements: Mapping[Any, Any]) -> None:
        """Reach the modules that took these functions with `from ... import`."""
        older = dict(sys.modules)
        changed = _rebind(older, replacements)

        def undo() -> None:
            newer = {name: sys.modules[name] for name in sys.modules.keys() - older.keys()}
            _rebind(changed | newer, {new: old for old, new in replacements.items()})

        self._undo.append(undo)

    def on_undo(self, action: Callable[[], None]) -> None:
        self._undo.append(action)

    def undo(self) -> None:
        while self._undo:
            self._undo.pop()()


def _rebind(modules: Mapping[str, Any], replacements: Mapping[Any, Any]) -> dict[str, Any]:
    """Returns the modules that had any."""
    by_id = {id(old): new for old, new in replacements.items()}
    changed = {}
    for name, module in modules.items():
        if type(module) is not type(sys) or name == "time" or name.startswith(_KEEP_REAL_TIME):
            continue
        variables = vars(module)
        if not by_id.keys().isdisjoint(map(id, list(variables.values()))):
            changed[name] = module
            variables.update(
                {key: by_id[id(old)] for key, old in list(variables.items()) if id(old) in by_id}
            )
    return changed

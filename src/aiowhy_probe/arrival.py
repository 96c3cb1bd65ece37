"""Arming the probe when the program imports asyncio.

Most processes never do, so this imports nothing that Python has not loaded by itself.
"""

import os
import sys
from _frozen_importlib_external import PathFinder

import aiowhy_probe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType


def begin() -> None:
    aiowhy_probe.announce()
    aiowhy_probe.prepare()
    if "asyncio" in sys.modules:
        _arm()
    else:
        sys.meta_path.insert(0, _AsyncioWatcher())


class _AsyncioWatcher:
    """An import finder that finds nothing new: it only adds a last step to importing asyncio."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        spec = PathFinder.find_spec(name) if name == "asyncio" else None
        if spec is None or spec.loader is None:
            return None
        loader = spec.loader

        def exec_module(module: "ModuleType") -> None:
            del loader.exec_module
            loader.exec_module(module)
            # A script of the user's that is itself called asyncio.py is not the library.
            if "asyncio.base_events" in sys.modules and self in sys.meta_path:
                sys.meta_path.remove(self)
                _arm()

        loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


class _StandardFirst:
    """An import finder that gives the probe the standard `json`, say, where the user has a json.py too."""

    def __init__(self) -> None:
        self.shadowed: list[str] = []

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        library = os.path.dirname(os.__file__)
        if name not in sys.stdlib_module_names or name in sys.builtin_module_names or library not in sys.path:
            return None
        start = sys.path.index(library)
        usual = PathFinder.find_spec(name, sys.path[:start])
        standard = usual and usual.loader and PathFinder.find_spec(name, sys.path[start:])
        if not standard:
            return None
        self.shadowed.append(name)
        return standard


def _arm() -> None:
    finder = _StandardFirst()
    sys.meta_path.insert(0, finder)
    if sys.version_info >= (3, 15):
        # Under `-X lazy_imports=all`, a hook would import its modules in the middle of the program's step.
        laziness = sys.get_lazy_imports()
        sys.set_lazy_imports("normal")
    try:
        aiowhy_probe.arm()
    finally:
        if sys.version_info >= (3, 15):
            sys.set_lazy_imports(laziness)
        sys.meta_path.remove(finder)
        for name in list(sys.modules):
            if name.partition(".")[0] in finder.shadowed:
                del sys.modules[name]

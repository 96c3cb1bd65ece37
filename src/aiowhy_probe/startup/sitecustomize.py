"""Start-up hook: arms the probe when the program imports asyncio.

Python runs this because its folder is on PYTHONPATH. Any version of Python may run it, and most of the
processes that do never import asyncio, so it stays small and plain.
"""

import os
import sys

FOLDER = os.path.dirname(os.path.abspath(__file__))


def load_probe() -> "ModuleType":
    """Import the probe by its location, so that nothing installed beside it reaches the program's path."""
    if "aiowhy_probe" not in sys.modules:
        spec = PathFinder.find_spec("aiowhy_probe", [os.path.dirname(os.path.dirname(FOLDER))])
        sys.modules["aiowhy_probe"] = probe = module_from_spec(spec)
        spec.loader.exec_module(probe)
    return sys.modules["aiowhy_probe"]


class AsyncioWatcher:
    """An import finder that finds nothing new: it only adds a last step to importing asyncio."""

    def __init__(self, arm: "Callable[[], None]") -> None:
        self.arm = arm

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        spec = PathFinder.find_spec(name) if name == "asyncio" else None
        if spec is None:
            return None
        loader = spec.loader

        def exec_module(module: "ModuleType") -> None:
            del loader.exec_module
            loader.exec_module(module)
            if self in sys.meta_path:
                sys.meta_path.remove(self)
            # A script of the user's that is itself called asyncio.py is not the library.
            if "asyncio.base_events" in sys.modules:
                self.arm()

        loader.exec_module = exec_module
        return spec


def hand_over() -> None:
    """Leave the path, and run the sitecustomize that this one hides."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != FOLDER]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType

if sys.version_info >= (3, 11):  # noqa: UP036
    # The import system's own modules are loaded already; `importlib.util` would add to every start-up.
    module_from_spec = sys.modules["_frozen_importlib"].module_from_spec
    PathFinder = sys.modules["_frozen_importlib_external"].PathFinder
    probe = load_probe()
    probe.announce()
    probe.prepare()
    if "asyncio" in sys.modules:
        probe.arm()
    else:
        sys.meta_path.insert(0, AsyncioWatcher(probe.arm))
hand_over()

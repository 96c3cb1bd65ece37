"""Start-up hook: brings in the probe, then runs the sitecustomize that this one hides.

Python runs this because its folder is on PYTHONPATH. Any version of Python may, so the syntax is plain.
"""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [_entry for _entry in sys.path if os.path.abspath(_entry) != _folder]

if sys.version_info >= (3, 11) and "aiowhy_probe" not in sys.modules:
    # These are loaded already, and `importlib.util` would add to every start-up.
    from _frozen_importlib import module_from_spec
    from _frozen_importlib_external import PathFinder

    # By its location, so that nothing installed beside the probe reaches the program's path.
    _spec = PathFinder.find_spec("aiowhy_probe", [os.path.dirname(os.path.dirname(_folder))])
    if _spec and _spec.loader:
        sys.modules["aiowhy_probe"] = _probe = module_from_spec(_spec)
        _spec.loader.exec_module(_probe)
        from aiowhy_probe import arrival

        arrival.begin()

_this = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as _error:
    # Python 2 does not say which module is missing.
    if getattr(_error, "name", "sitecustomize") != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", _this)

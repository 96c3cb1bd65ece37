"""The fork server's loop, and the life of a forked run."""

import _thread
import atexit
import gc
import json
import os
import runpy
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from importlib.machinery import SourceFileLoader
from typing import Any, NoReturn

from aiowhy_probe.sites import USER, owners
from aiowhy_probe.timing import claim
from aiowhy_probe.timing.plan import Plan
from aiowhy_probe.timing.process import Process, exit_now


def serve(event: str, target: str) -> NoReturn:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.dup(1)
    quiet = os.open(os.devnull, os.O_RDWR)
    os.dup2(quiet, 0)
    os.dup2(quiet, 1)
    os.close(quiet)
    claim()

    def reply(**fields: object) -> None:
        os.write(replies, json.dumps(fields).encode() + b"\n")

    program = _prepare(event, target)
    process = Process(like=Plan(real_limit=1.0))
    gc.freeze()
    reply(refused=program is None or _thread._count() > 0)
    for line in requests:
        request = json.loads(line)
        if "preload" in request:
            reply(refused=not _preload(request["preload"]))
        elif child := os.fork():
            status = os.waitpid(child, 0)[1]
            with suppress(OSError):
                os.killpg(child, 9)
            reply(status=os.waitstatus_to_exitcode(status))
        else:
            os.setpgid(0, 0)
            requests.close()
            os.close(replies)
            assert program is not None
            _run(program, process, request, own_package=target.partition(".")[0])
    os._exit(0)


def _prepare(event: str, target: str) -> Callable[[], Any] | None:
    """What Python was about to do, or None if that is better left to Python."""
    if event == "cpython.run_module":
        return lambda: runpy._run_module_as_main(target, target != "__main__")  # type: ignore[attr-defined]
    variables = vars(sys.modules["__main__"])
    try:
        if event == "cpython.run_command":
            code = compile(target, "<string>", "exec", dont_inherit=True)
        else:
            with open(target, "rb") as script:
                code = compile(script.read(), target, "exec", dont_inherit=True)
            variables.update(__file__=target, __loader__=SourceFileLoader("__main__", target))
            if sys.version_info < (3, 15):
                variables["__cached__"] = None
    except (OSError, SyntaxError, ValueError):
        return None
    return lambda: exec(code, variables)


def _preload(modules: list[str]) -> bool:
    """Import libraries once for all runs. Refused if they open or start what runs would share."""
    descriptors = len(os.listdir("/dev/fd"))
    for name in modules:
        with suppress(Exception, SystemExit):
            import_module(name)
    gc.collect()
    gc.freeze()
    took_users_code = any(map(_is_users, modules_in_use().values()))
    return not (took_users_code or _thread._count() or len(os.listdir("/dev/fd")) > descriptors)


def modules_in_use() -> dict[str, str]:
    """The file of each module, without waking a lazy one."""
    plain = {name: vars(module) for name, module in list(sys.modules.items()) if type(module) is type(sys)}
    skipped = ("__main__", "__mp_main__", "sitecustomize", "usercustomize")
    return {name: found.get("__file__") or "" for name, found in plain.items() if name not in skipped}


def _is_users(file: str) -> bool:
    return bool(file) and owners[file] == USER


def _run(program: Callable[[], Any], process: Process, request: dict[str, Any], own_package: str) -> NoReturn:
    output = os.open(request["output"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    libraries = _Libraries(own_package) if "libraries" in request else None
    run = process.begin(Plan.from_json(request["plan"]), request["outcome"])
    status = 0
    try:
        program()
    except SystemExit as leaving:
        status = _status_of(leaving.code)
    except BaseException as error:
        status = 1
        run.note_error(error)
    # What Python does as it ends, short of taking every module apart, which would cost more than the run.
    with suppress(BaseException):
        threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    process.report()
    if libraries is not None:
        with open(request["libraries"], "w") as file:
            json.dump(libraries.imported(), file)
    # Closes the program's files, so that what it wrote to them arrives.
    vars(sys.modules["__main__"]).clear()
    exit_now(status)


def _status_of(code: object) -> int:
    if code is None or isinstance(code, int):
        return (code or 0) & 0xFF
    print(code, file=sys.stderr)
    return 1


class _Libraries:
    """Notes which libraries a run imports before it changes anything that an import could depend on."""

    def __init__(self, own_package: str) -> None:
        self._own_package = own_package
        self._older = set(sys.modules)
        self._path = list(sys.path)
        self._safe: list[str] | None = None
        sys.addaudithook(self._on_event)

    def _on_event(self, event: str, args: tuple[Any, ...]) -> None:
        if self._safe is not None:
            return
        if event in ("os.putenv", "os.unsetenv", "os.chdir"):
            # A library that sets a variable as it is imported will do the same in the server.
            caller = sys._getframe(1)
            while caller.f_back and caller.f_code.co_filename.startswith("<frozen"):
                caller = caller.f_back
            if owners[caller.f_code.co_filename] == USER or event == "os.chdir":
                self._safe = list(sys.modules)
        elif event == "import" and sys.path != self._path:
            self._safe = list(sys.modules)

    def imported(self) -> list[str]:
        files = modules_in_use()
        names = [name for name in self._safe or files if name in files and name not in self._older]
        return [
            name
            for name in names
            if not _is_users(files[name]) and name.partition(".")[0] != self._own_package
        ]

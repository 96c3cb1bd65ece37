"""Small programs with their expected findings, and a quick way to record and judge one.

A file of tests/rules/programs holds programs, each under a line `### name options`. A comment `# <- rule`
marks a finding's line, and `# says: text` gives words that the findings must hold. The options:

    hangs    it is ended by SIGTERM once its findings are there, or soon after it prints READY
    ctrl-c   the same, by SIGINT
    times-out   it is ended as by --timeout
    fails    it exits with an error
    asyncio, uvloop, 3.12+, 3.14+    it runs only there
"""

import importlib.util
import os
import re
import signal
import time
from dataclasses import dataclass, field
from pathlib import Path

from aiowhy.launch.supervisor import record_program
from aiowhy.model import load_model
from aiowhy.rules import find
from aiowhy.trace.files import create_trace
from support import PYTHON, VERSION

LOOPS = ["asyncio", *(["uvloop"] if importlib.util.find_spec("uvloop") else [])]

_IMPORTS = "import asyncio, contextlib, gc, os, signal, socket, sys, threading, time\n"
_PATIENCE = 20
_TIME_LIMIT = 3


@dataclass
class Program:
    name: str
    source: str
    options: set = field(default_factory=set)

    @property
    def expected(self):
        lines = enumerate(self.source.splitlines(), 1)
        return {(rule, number) for number, line in lines for rule in re.findall(r"# <- ([\w-]+)", line)}

    @property
    def says(self):
        return re.findall(r"# says: (.*)", self.source)

    def runs_on(self, loop):
        oldest = [(3, int(option[2:-1])) for option in self.options if option.endswith("+")]
        return max(oldest, default=(3,)) <= VERSION and not self.options & {"asyncio", "uvloop"} - {loop}

    def on(self, loop):
        if loop == "asyncio":
            return self.source
        return re.sub(r"asyncio\.(run|new_event_loop)\(", r'__import__("uvloop").\1(', self.source)


def look_alikes():
    programs = []
    for path in sorted((Path(__file__).parent / "rules" / "programs").glob("*.txt")):
        for heading, body in re.findall(r"^### ([^\n]*)\n(.*?)(?=^### |\Z)", path.read_text(), re.M | re.S):
            name, *options = heading.split()
            starts_itself = re.search(r"asyncio\.(run|Runner|new_event_loop)\(|^main\(|run_app", body, re.M)
            source = _IMPORTS + body + ("" if starts_itself else "asyncio.run(main())\n")
            programs.append(Program(f"{path.stem}/{name}", source, set(options)))
    return programs


def findings_of(program, folder, loop="asyncio", until=None, must_pass=True, settings=None):
    """Record the program as app.py, into app.trace. `until` names the rules for which a hung one is kept."""
    script, log = folder / "app.py", folder / "log.txt"
    script.write_text(program.on(loop))
    trace = create_trace(folder / "app.trace")
    ending = signal.SIGINT if "ctrl-c" in program.options else signal.SIGTERM
    hangs = bool(program.options & {"hangs", "ctrl-c"})
    times_out = "times-out" in program.options
    rules = until or {rule for rule, _ in program.expected}
    with log.open("w") as output:
        outcome = record_program(
            [PYTHON, "-u", str(script)],
            trace,
            settings,
            timeout=_TIME_LIMIT if times_out else _PATIENCE,
            watch=_Ending(trace, log, rules, ending) if hangs else None,
            streams={"stdout": output, "stderr": output},
        )
    assert outcome.timed_out == times_out, log.read_text()
    assert hangs or times_out or not must_pass or bool(outcome.status) == ("fails" in program.options), (
        log.read_text()
    )
    model = load_model(trace)
    assert not any(record.notes["fault"] for record in model.trace.records), model.missing
    return find(model)


class _Ending:
    def __init__(self, trace, log, rules, number):
        self._trace, self._log, self._rules, self._number = trace, log, rules, number
        self._due = None

    def __call__(self):
        model = load_model(self._trace)
        if self._due is None and model.processes:
            if "READY" in self._log.read_text():
                self._due = time.monotonic() + (1.5 if self._rules else 0.5)
            elif self._rules and self._rules <= {finding.rule for finding in find(model)}:
                self._due = 0
        if self._due is not None and time.monotonic() >= self._due:
            self._due = float("inf")
            os.kill(model.processes[0].pid, self._number)

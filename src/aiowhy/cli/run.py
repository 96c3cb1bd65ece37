from pathlib import Path
from typing import TYPE_CHECKING

import click

import aiowhy_probe
from aiowhy.cli.options import PROGRAM_SETTINGS, SECONDS, program_argument
from aiowhy.launch.alterations import alterations
from aiowhy.launch.program import command_for
from aiowhy.launch.supervisor import Outcome, exit_as, record_program
from aiowhy.rules import Finding, Settings, find, load_settings
from aiowhy.rules.live import watching
from aiowhy.trace.files import DEFAULT_KEEP, create_trace
from aiowhy.trace.sizes import parse_size

if TYPE_CHECKING:
    from aiowhy.model import Model


@click.command("run", context_settings=PROGRAM_SETTINGS)
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), metavar="TRACE", help="Where to keep the trace."
)
@click.option("-q", "--quiet", is_flag=True, help="Only record.")
@click.option("--timeout", type=SECONDS, help="End the program after this long, and exit with 124.")
@click.option("--own", multiple=True, metavar="PACKAGE", help="Count this installed package as your code.")
@click.option(
    "--keep", metavar="SIZE", help="Drop the oldest part of the trace past this size.  [default: 1GB]"
)
@click.option("--no-output", is_flag=True, help="Keep printed text and exception messages out of the trace.")
@click.option("--tasks", type=click.Choice(["lazy", "eager"]), help="Start every task this way.")
@click.option("--fast-forward", is_flag=True, help="Skip the time in which the program only waits.")
@program_argument
def command(
    output: Path | None,
    quiet: bool,
    timeout: float | None,
    own: tuple[str, ...],
    keep: str | None,
    no_output: bool,
    tasks: str | None,
    fast_forward: bool,
    program: tuple[str, ...],
) -> None:
    """Record PROGRAM, then tell its story.

    PROGRAM is app.py ARGS, -m module ARGS, or any command that starts Python.
    """
    words = command_for(program)
    settings = {aiowhy_probe.OWN: ",".join(own)} if own else {}
    if no_output:
        settings[aiowhy_probe.NO_OUTPUT] = "1"
    settings |= alterations(tasks, fast_forward)
    rules = None if quiet else load_settings()
    trace = create_trace(output, DEFAULT_KEEP if keep is None else parse_size(keep))
    if rules is None:
        exit_as(record_program(words, trace, settings, timeout=timeout))
    with watching(trace, rules, _tell_of_deadlock) as watch:
        settings[aiowhy_probe.ALERT] = watch.alerts
        outcome = record_program(words, trace, settings, timeout=timeout, watch=watch)
    report(trace, outcome, rules)
    exit_as(outcome)


def _tell_of_deadlock(model: Model, findings: list[Finding]) -> None:
    from aiowhy.terminal.console import make_console, plain
    from aiowhy.terminal.findings import print_findings

    console = make_console(stderr=True)
    console.print(plain("aiowhy: found a deadlock. The program is left running; Ctrl-C ends it.", "yellow"))
    print_findings(console, model, findings)


def report(trace: Path, outcome: Outcome, rules: Settings | None = None) -> None:
    """Tell of a finished run, on stderr."""
    from aiowhy.errors import AiowhyError
    from aiowhy.model import load_model
    from aiowhy.terminal.console import make_console, plain
    from aiowhy.terminal.findings import print_findings
    from aiowhy.terminal.report import print_report, why_empty

    console = make_console(stderr=True)
    try:
        model = load_model(trace)
    except AiowhyError as error:
        # The program may have removed the trace. Its exit status still has to come through.
        console.print(plain(f"aiowhy: {error}"), soft_wrap=True)
        return
    if outcome.timed_out:
        console.print(plain("aiowhy: the time was up, so the program was ended.", "yellow"))
    if len(model.steps):
        console.print()
        print_report(console, model)
    else:
        console.print(plain(f"aiowhy: nothing was recorded: {why_empty(model)}."), soft_wrap=True)
    try:
        print_findings(console, model, find(model, rules or load_settings()))
    except AiowhyError as error:
        console.print(plain(f"aiowhy: {error}"), soft_wrap=True)
    if len(model.steps):
        console.print()
        console.print(plain('Ask more: aiowhy why "TEXT" · aiowhy show · aiowhy slow · aiowhy view', "dim"))

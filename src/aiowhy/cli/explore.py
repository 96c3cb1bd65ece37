import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from aiowhy.cli.loading import print_json
from aiowhy.cli.options import PROGRAM_SETTINGS, SECONDS, json_option, program_argument
from aiowhy.cli.repeating import html_option, network_option, tell, workplace, write_pair
from aiowhy.errors import AiowhyError
from aiowhy.launch.program import command_for
from aiowhy.search.report import DEFAULT_MAX_DELAY, DEFAULT_RUNS, DEFAULT_TIMEOUT, Report, Settings

if TYPE_CHECKING:
    from aiowhy.search.searching import Progress

_MOST_JOBS = 256


@click.command("explore", context_settings={**PROGRAM_SETTINGS, "show_default": True})
@click.option("--runs", type=int, default=DEFAULT_RUNS, metavar="N", help="How many timings to try.")
@click.option("--seed", type=int, default=0, metavar="N", help="The same seed tries the same timings.")
@click.option(
    "--jobs",
    type=click.IntRange(1, _MOST_JOBS),
    metavar="N",
    help="Runs at once: one per core, unless given.",
)
@click.option(
    "--max-delay", type=SECONDS, default=DEFAULT_MAX_DELAY, help="All the delays of one run together."
)
@click.option("--sleep-as-io", is_flag=True, help="Also let single asyncio.sleep calls run long.")
@click.option("--timeout", type=SECONDS, default=DEFAULT_TIMEOUT, help="Real time for the undisturbed run.")
@network_option
@html_option
@json_option
@program_argument
def command(
    runs: int,
    seed: int,
    jobs: int | None,
    max_delay: float,
    sleep_as_io: bool,
    timeout: float,
    allow_network: bool,
    html: Path | None,
    as_json: bool,
    program: tuple[str, ...],
) -> int:
    """Search for a real timing under which PROGRAM fails.

    Exits with 1 if it raises, exits non-zero, hangs or loses work.
    """
    from aiowhy.search.scripts import ScriptRunner
    from aiowhy.search.searching import search

    settings = Settings(runs, seed, max_delay, sleep_as_io, timeout)
    words = command_for(program)
    with (
        workplace(f"the program will run up to {runs:,} times, or more to check a failure", html) as folder,
        closing(ScriptRunner(words, folder, jobs or _cores(), allow_network)) as runner,
        _progress_bar(runs) as progress,
    ):
        report = search(runner, settings, progress)
    if report.gave_up:
        raise AiowhyError(report.gave_up)
    if as_json and html is None:
        print_json(report.as_json())
    else:
        _tell(report, as_json, html, ["--allow-network"] * allow_network, program)
    return int(report.failure is not None)


def _tell(
    report: Report, as_json: bool, html: Path | None, options: list[str], program: tuple[str, ...]
) -> None:
    failure, details, columns = report.failure, report.details(), []
    if failure:
        from aiowhy.terminal.pair import columns_of

        columns = columns_of(failure)
        details.append(f"Replay it: {shlex.join(['aiowhy', 'replay', *options, failure.token, *program])}")
    tell(report.as_json() if as_json else None, report.headline, details, bool(failure), columns)
    if html is not None and len(columns) == 2:
        write_pair(html, columns, report.headline, details)
    elif html is not None:
        click.echo("aiowhy: no page was written, as there is no passing and failing pair to show", err=True)


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_JOBS)


@contextmanager
def _progress_bar(runs: int) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield lambda report: None
        return
    from rich import progress

    from aiowhy.terminal.console import make_console

    columns = (
        progress.SpinnerColumn(),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        "{task.description}",
    )
    with progress.Progress(*columns, console=make_console(stderr=True), transient=True) as bar:
        task = bar.add_task("runs", total=runs)
        yield lambda report: bar.update(
            task, completed=report.runs, description=f"runs, {report.orders:,} distinct orders"
        )

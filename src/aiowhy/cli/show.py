import math
from pathlib import Path

import click

from aiowhy.cli.loading import open_model, print_pieces
from aiowhy.cli.options import json_option, trace_argument
from aiowhy.cli.period import internals_option, since_option, until_option


@click.command("show")
@trace_argument
@click.option(
    "--task", "names", multiple=True, metavar="NAME", help="Only this task: its name, function or id."
)
@since_option
@until_option
@click.option("--all", "everything", is_flag=True, help="Leave out no step and no line of a long story.")
@internals_option
@json_option
def command(
    trace: Path | None,
    names: tuple[str, ...],
    since: float | None,
    until: float | None,
    everything: bool,
    internals: bool,
    as_json: bool,
) -> None:
    """Tell the story of a run, step by step."""
    from aiowhy.analysis.selection import select

    if since is not None and until is not None and since > until:
        raise click.UsageError("--since is later than --until")
    model = open_model(trace)
    steps, tasks = select(model, names, since, until, internals)
    if as_json:
        from aiowhy.analysis.document import encode_run

        print_pieces(encode_run(model, steps, tasks))
        return

    from aiowhy.terminal import report
    from aiowhy.terminal.console import make_console, plain

    console = make_console()
    if not len(model.steps):
        console.print(plain(f"Nothing was recorded: {report.why_empty(model)}."))
    elif not len(steps):
        console.print(plain("No step matches."))
    else:
        if len(steps) > report.LONGEST_STORY and not names and since is None and until is None:
            report.print_summary(console, model)
            console.print()
        span = (-math.inf if since is None else since, math.inf if until is None else until)
        report.print_steps(console, model, steps, None if names else span, everything)
    report.print_missing(console, model)

import math
from pathlib import Path

import click

from aiowhy.cli.loading import open_model, print_json
from aiowhy.cli.options import SECONDS, json_option, trace_argument

_FIRST_STEPS = 200


@click.command("show")
@trace_argument
@click.option(
    "--task", "names", multiple=True, metavar="NAME", help="Only this task: its name, function or id."
)
@click.option("--since", type=SECONDS, help="Only steps from this time on, such as 1.5 or 200ms.")
@click.option("--until", type=SECONDS, help="Only steps up to this time.")
@click.option("--all", "everything", is_flag=True, help=f"Every step, not just the first {_FIRST_STEPS}.")
@click.option("--internals", is_flag=True, help="Add asyncio's own relay callbacks and shutdown tasks.")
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

    model = open_model(trace)
    steps, tasks = select(model, names, since, until, internals)
    if as_json:
        from aiowhy.analysis.document import describe_run

        print_json(describe_run(model, steps, tasks))
        return

    from aiowhy.analysis.story import Story
    from aiowhy.terminal import report
    from aiowhy.terminal.console import make_console, plain
    from aiowhy.terminal.story import print_story

    console = make_console()
    if not len(model.steps):
        console.print(plain(f"Nothing was recorded: {report.why_empty(model)}."))
    elif not len(steps):
        console.print(plain("No step matches."))
    else:
        if report.is_long(model, steps) and not names and since is None and until is None:
            report.print_summary(console, model)
            console.print()
        told = steps if everything else steps[:_FIRST_STEPS]
        first = -math.inf if since is None else since
        last = (
            float(model.steps.end[told[-1]])
            if len(told) < len(steps)
            else math.inf
            if until is None
            else until
        )
        print_story(console, model, Story(model).entries(told.tolist(), None if names else (first, last)))
        if len(told) < len(steps):
            hint = f"{len(steps) - len(told):,} more steps. Choose with --task, --since and --until, or use --all."
            console.print(plain(hint, "dim"))
    report.print_missing(console, model)

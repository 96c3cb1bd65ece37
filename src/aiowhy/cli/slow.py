from pathlib import Path

import click

from aiowhy.cli.loading import open_model, print_json
from aiowhy.cli.options import json_option, trace_argument


@click.command("slow")
@trace_argument
@click.option(
    "--task", "names", multiple=True, metavar="NAME", help="Only this task: its name, function or id."
)
@click.option(
    "--limit", type=click.IntRange(1), default=5, metavar="N", help="How many tasks and lines to explain (5)."
)
@json_option
def command(trace: Path | None, names: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Say where each task's time went, and whose code delayed it."""
    from aiowhy.analysis.slowness import Slowness

    model = open_model(trace)
    slowness = Slowness(model, names)
    if as_json:
        from aiowhy.analysis.slow_document import describe_slowness

        print_json(describe_slowness(slowness, limit))
        return

    from aiowhy.terminal.console import make_console
    from aiowhy.terminal.report import print_missing
    from aiowhy.terminal.slow import print_slowness

    console = make_console()
    print_slowness(console, slowness, limit)
    print_missing(console, model)

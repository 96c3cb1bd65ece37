from pathlib import Path

import click

from aiowhy.cli.loading import open_model, print_json
from aiowhy.cli.options import json_option, trace_argument


@click.command("why", context_settings={"ignore_unknown_options": True})
@click.argument("what")
@trace_argument
@click.option("--match", type=click.IntRange(1), default=1, metavar="N", help="Which of several to explain.")
@json_option
def command(what: str, trace: Path | None, match: int, as_json: bool) -> None:
    """Explain a printed text, a task, a FILE:LINE or "step N"."""
    from aiowhy.analysis.why import answer, describe_answer

    model = open_model(trace)
    found = answer(model, what, match)
    if as_json:
        print_json(describe_answer(model, found))
        return

    from aiowhy.terminal.answer import print_answer
    from aiowhy.terminal.console import make_console
    from aiowhy.terminal.report import print_missing, why_empty

    console = make_console()
    if len(model.steps) or found.total:
        print_answer(console, model, found)
    else:
        console.print(f"Nothing was recorded: {why_empty(model)}.")
    print_missing(console, model)

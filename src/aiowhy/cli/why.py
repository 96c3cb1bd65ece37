from pathlib import Path

import click

from aiowhy.cli.loading import open_model
from aiowhy.cli.options import trace_argument


@click.command("why", context_settings={"ignore_unknown_options": True})
@click.argument("what")
@trace_argument
def command(what: str, trace: Path | None) -> None:
    """Explain a printed text, a task, a FILE:LINE or "step N"."""
    from aiowhy.analysis.why import answer
    from aiowhy.terminal.answer import print_answer
    from aiowhy.terminal.console import make_console
    from aiowhy.terminal.report import print_missing

    model = open_model(trace)
    console = make_console()
    print_answer(console, model, answer(model, what))
    print_missing(console, model)

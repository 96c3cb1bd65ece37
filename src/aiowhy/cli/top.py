from contextlib import suppress
from pathlib import Path

import click

from aiowhy.cli.options import SECONDS, trace_argument
from aiowhy.trace.files import find_trace

_SHORTEST = 0.1


@click.command("top")
@trace_argument
@click.option("--window", type=SECONDS, default="5", help="How far back the figures reach (5 s).")
@click.option("--interval", type=SECONDS, default="1", help="How often to redraw (1 s).")
@click.option("--once", is_flag=True, help="Print one table and exit, as when stdout is no terminal.")
def command(trace: Path | None, window: float, interval: float, once: bool) -> None:
    """Watch a program that is still being recorded."""
    if min(window, interval) < _SHORTEST:
        raise click.UsageError(f"--window and --interval must be at least {_SHORTEST} s")

    from aiowhy.rules import load_settings
    from aiowhy.terminal.console import make_console
    from aiowhy.terminal.following import Follower
    from aiowhy.terminal.top import frame, watch

    follower = Follower(find_trace(trace), window, load_settings())
    console = make_console()
    with suppress(KeyboardInterrupt):
        is_live = console.is_terminal and not console.is_dumb_terminal and not once
        view = watch(console, follower, interval) if is_live else follower.look()
        console.print(frame(view, console.width))

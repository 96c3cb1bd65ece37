from pathlib import Path

import click

from aiowhy.cli.options import PROGRAM_SETTINGS, SECONDS, json_option, program_argument
from aiowhy.cli.repeating import html_option, network_option, tell, workplace, write_pair
from aiowhy.errors import AiowhyError
from aiowhy.launch.program import command_for


@click.command("compare", context_settings=PROGRAM_SETTINGS)
@click.option("--timeout", type=SECONDS, default=30, show_default=True, help="End a run after this long.")
@click.option("--fast-forward", is_flag=True, help="Skip the time in which the program only waits.")
@network_option
@html_option
@json_option
@program_argument
def command(
    timeout: float,
    fast_forward: bool,
    allow_network: bool,
    html: Path | None,
    as_json: bool,
    program: tuple[str, ...],
) -> int:
    """Run PROGRAM with lazy and with eager task start, and explain the difference.

    Exits with 1 if it fails either way, or its output differs.
    """
    words = command_for(program)
    if not timeout:
        raise AiowhyError("timeout must be above 0")
    from aiowhy.comparison.comparing import FEWEST_ROUNDS, MOST_ROUNDS, compare
    from aiowhy.search.processes import Desk
    from aiowhy.terminal.pair import Column
    from aiowhy_probe.timing.plan import FAST_FORWARD, REAL

    times = f"{2 * FEWEST_ROUNDS} to {2 * MOST_ROUNDS} times, or more to check and trace a difference"
    with workplace(f"the program will run {times}", html) as folder:
        found = compare(
            Desk(folder, words, allow_network), folder, FAST_FORWARD if fast_forward else REAL, timeout
        )
    columns = list(
        map(Column, ("lazy start", "eager start"), (found.lazy, found.eager), found.steps, strict=True)
    )
    tell(
        found.as_json() if as_json else None, found.headline, found.details(), found.verdict.is_found, columns
    )
    if html is not None:
        write_pair(html, columns, found.headline, found.details())
    return int(found.verdict.is_found)

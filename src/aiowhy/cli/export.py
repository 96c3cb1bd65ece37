from importlib.util import find_spec
from pathlib import Path

import click

from aiowhy.cli.loading import open_model
from aiowhy.cli.options import SECONDS, trace_argument
from aiowhy.errors import AiowhyError
from aiowhy.terminal.text import printable


@click.command("export")
@trace_argument
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    metavar="FILE.pftrace",
    help="Where to write it.",
)
@click.option("--since", type=SECONDS, help="Only steps from this time on, such as 1.5 or 200ms.")
@click.option("--until", type=SECONDS, help="Only steps up to this time.")
@click.option("--internals", is_flag=True, help="Add asyncio's own relay callbacks and shutdown tasks.")
def command(
    trace: Path | None, output: Path, since: float | None, until: float | None, internals: bool
) -> None:
    """Write a run as a Perfetto trace. It holds the program's output."""
    if find_spec("perfetto") is None:
        raise AiowhyError("export needs the perfetto package: pip install 'aiowhy[perfetto]'")

    from aiowhy import perfetto, rules
    from aiowhy.analysis.selection import select

    perfetto.EXPORT.check(output)
    settings = rules.load_settings()
    model = open_model(trace)
    steps, tasks = select(model, (), since, until, internals)
    perfetto.EXPORT.write(output, perfetto.export(model, steps, tasks, rules.find(model, settings)))
    for sentence in model.missing:
        click.echo(f"Incomplete: {printable(sentence)}")
    click.echo(f"Wrote {printable(str(output))}. Open it at https://ui.perfetto.dev")

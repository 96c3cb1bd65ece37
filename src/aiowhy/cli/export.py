from importlib.util import find_spec
from pathlib import Path

import click

from aiowhy.cli.loading import open_model
from aiowhy.cli.options import trace_argument
from aiowhy.cli.period import internals_option, since_option, until_option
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
@since_option
@until_option
@internals_option
def command(
    trace: Path | None, output: Path, since: float | None, until: float | None, internals: bool
) -> None:
    """Write a run as a Perfetto trace. It holds the program's output."""
    if find_spec("perfetto") is None:
        raise AiowhyError("export needs the perfetto package: pip install 'aiowhy[perfetto]'")

    from aiowhy import perfetto, rules
    from aiowhy.analysis.period import select_period

    perfetto.EXPORT.check(output)
    settings = rules.load_settings()
    model = open_model(trace)
    steps, tasks = select_period(model, since, until, internals)
    perfetto.EXPORT.write(output, perfetto.export(model, steps, tasks, rules.find(model, settings)))
    for sentence in model.missing:
        click.echo(f"Incomplete: {printable(sentence)}")
    click.echo(f"Wrote {printable(str(output))}. Open it at https://ui.perfetto.dev")

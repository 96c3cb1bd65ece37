import os
import sys
from pathlib import Path

import click

from aiowhy.cli.loading import open_model
from aiowhy.cli.options import trace_argument
from aiowhy.cli.period import internals_option, since_option, until_option
from aiowhy.terminal.text import printable
from aiowhy.trace.files import FOLDER, SUFFIX


@click.command("view")
@trace_argument
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="FILE.html",
    help="Where to write the page. By default, beside TRACE, or .aiowhy/latest.html.",
)
@since_option
@until_option
@internals_option
@click.option(
    "--open/--no-open",
    "opens",
    default=None,
    help="Open the page in a browser. By default, when run from a terminal on a desktop.",
)
def command(
    trace: Path | None,
    output: Path | None,
    since: float | None,
    until: float | None,
    internals: bool,
    opens: bool | None,
) -> None:
    """Write one offline page that steps through a run. It holds source and output."""
    from aiowhy import page

    model = open_model(trace)
    output = output or _default_output(trace)
    page.check_page_path(output)
    scope = page.Scope(since, until, internals, trace=str(trace or ""))
    page.write_page(output, page.render(model, scope))
    click.echo(f"Wrote {printable(str(output))}. It holds the program's source and output.")
    if _is_on_desktop() if opens is None else opens:
        import webbrowser

        webbrowser.open(output.resolve().as_uri())


def _default_output(trace: Path | None) -> Path:
    return (
        FOLDER / "latest.html"
        if trace is None
        else trace.with_name(trace.name.removesuffix(SUFFIX) + ".html")
    )


def _is_on_desktop() -> bool:
    """Without a display, `webbrowser` would start a text browser, which cannot show the page."""
    has_display = sys.platform in ("darwin", "win32") or any(
        map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
    )
    return has_display and sys.stdout.isatty()

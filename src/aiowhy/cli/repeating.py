"""What the commands that run a program many times have in common."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from aiowhy.cli.loading import print_json

if TYPE_CHECKING:
    from aiowhy.terminal.pair import Column

network_option = click.option("--allow-network", is_flag=True, help="Let the program talk to other machines.")
html_option = click.option(
    "--html", type=click.Path(path_type=Path), metavar="FILE", help="Also write the two runs as one page."
)


@contextmanager
def workplace(announcement: str, html: Path | None = None) -> Iterator[Path]:
    """A folder for the runs' files. Afterwards it is gone, and so is every process that they started."""
    from aiowhy.search.processes import leaving_no_process

    if html is not None:
        from aiowhy.page import check_page_path

        check_page_path(html)
    click.echo(f"aiowhy: {announcement}, and all that it does will happen each time.", err=True)
    with tempfile.TemporaryDirectory(prefix="aiowhy-") as folder, leaving_no_process():
        yield Path(folder)


def write_pair(html: Path, columns: Sequence[Column], headline: str, details: list[str]) -> None:
    from aiowhy.page import Side, render_pair, write_page

    left, right = (Side(*column) for column in columns)
    write_page(html, render_pair(left, right, headline, details))
    click.echo(f"aiowhy: wrote {click.format_filename(html)}", err=True)


def tell(
    document: object, headline: str, details: list[str], is_found: bool, columns: Sequence[Column]
) -> None:
    """Print the JSON document if there is one, or else the verdict and the stories."""
    if document is not None:
        print_json(document)
        return
    from aiowhy.terminal.console import make_console
    from aiowhy.terminal.pair import print_pair, print_verdict

    console = make_console()
    print_verdict(console, headline, details, is_found)
    if is_found and columns:
        print_pair(console, *columns)

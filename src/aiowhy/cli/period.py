"""The options that choose which steps a command shows."""

import click

from aiowhy.cli.options import SECONDS

since_option = click.option(
    "--since", type=SECONDS, help="Only steps from this time on, such as 1.5 or 200ms."
)
until_option = click.option("--until", type=SECONDS, help="Only steps up to this time.")
internals_option = click.option(
    "--internals", is_flag=True, help="Add asyncio's own relay callbacks and shutdown tasks."
)

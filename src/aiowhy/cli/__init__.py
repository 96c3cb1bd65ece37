"""The command line. Each command is a module of this package, imported only when it is used."""

import atexit
import gc
import importlib
import os
import sys

import click

from aiowhy.errors import AiowhyError

COMMANDS = ("run", "show", "why", "check", "slow", "top", "compare", "explore", "replay", "view", "export")
_ALLOCATIONS_PER_COLLECTION = 200_000


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"aiowhy.cli.{cmd_name}").command
        return command


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="aiowhy")
def aiowhy() -> None:
    """Say when each asyncio task ran, and why. Start with: aiowhy run app.py"""


def main() -> None:
    # Imported first, so that it notes the environment before the next line changes it.
    importlib.import_module("aiowhy.launch.environment")
    # numpy would start a spinning thread per core, for linear algebra that nothing here uses.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Collecting while modules load, and again at exit, would take a tenth of a small command's time.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)
    try:
        sys.exit(aiowhy.main(prog_name="aiowhy", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        fail(error.format_message())
    except AiowhyError as error:
        fail(str(error))
    except click.Abort:
        sys.exit(130)


def fail(message: str) -> None:
    from aiowhy.terminal.text import printable

    click.echo(f"aiowhy: {printable(message)}", err=True)
    sys.exit(2)

"""Arguments and options that several commands share."""

from pathlib import Path

import click

# Everything from the first word that is not one of our options belongs to the program.
PROGRAM_SETTINGS = {"ignore_unknown_options": True, "allow_interspersed_args": False}

program_argument = click.argument("program", nargs=-1, type=click.UNPROCESSED)
trace_argument = click.argument("trace", required=False, type=click.Path(path_type=Path))
json_option = click.option("--json", "as_json", is_flag=True, help="Write one JSON document to stdout.")

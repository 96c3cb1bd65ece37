"""Arguments and options that several commands share."""

import math
from pathlib import Path
from typing import Any

import click


class Seconds(click.types.FloatParamType):
    name = "seconds"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value).strip()
        try:
            seconds = (
                float(text.removesuffix("ms")) / 1000
                if text.endswith("ms")
                else float(text.removesuffix("s"))
            )
        except ValueError:
            seconds = math.nan
        if not 0 <= seconds < math.inf:
            self.fail(f"{text} is not a time, such as 1.5 or 200ms", param, ctx)
        return seconds


SECONDS = Seconds()

# Everything from the first word that is not one of our options belongs to the program.
PROGRAM_SETTINGS = {"ignore_unknown_options": True, "allow_interspersed_args": False}

program_argument = click.argument("program", nargs=-1, type=click.UNPROCESSED)
trace_argument = click.argument("trace", required=False, type=click.Path(path_type=Path))
json_option = click.option("--json", "as_json", is_flag=True, help="Write one JSON document to stdout.")

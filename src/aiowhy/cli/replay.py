import tempfile
from pathlib import Path

import click

from aiowhy.cli.options import PROGRAM_SETTINGS, SECONDS, program_argument
from aiowhy.cli.repeating import network_option
from aiowhy.cli.run import report
from aiowhy.launch.program import command_for
from aiowhy.launch.supervisor import exit_as, record_program
from aiowhy.trace.files import create_trace


@click.command("replay", context_settings=PROGRAM_SETTINGS)
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), metavar="TRACE", help="Where to keep the trace."
)
@click.option("-q", "--quiet", is_flag=True, help="Do not tell the story.")
@click.option("--timeout", type=SECONDS, help="End the program after this much real time, and exit with 124.")
@network_option
@click.argument("token")
@program_argument
def command(
    output: Path | None,
    quiet: bool,
    timeout: float | None,
    allow_network: bool,
    token: str,
    program: tuple[str, ...],
) -> None:
    """Run PROGRAM once more under the timing that `explore` found, and record it.

    Exits as the program did, or with 124 if it hangs. For a debugger: aiowhy replay TOKEN -m pdb app.py
    """
    from aiowhy.model import load_model
    from aiowhy.search import replaying, tokens
    from aiowhy.search.processes import Desk
    from aiowhy.terminal.text import printable

    told = tokens.decode(token)
    words = command_for(program)
    plan = replaying.plan_of(told) if timeout is None else told.plan
    trace = create_trace(output)
    with tempfile.TemporaryDirectory(prefix="aiowhy-") as folder:
        desk = Desk(Path(folder), words, allow_network)
        ended = record_program(words, trace, desk.settings(plan), timeout=timeout)
        outcome = desk.collect(plan, None if ended.timed_out else ended.status)
    if not quiet:
        report(trace, ended)
    if not ended.signals and trace.exists():
        problem = replaying.problem_of(told, outcome, load_model(trace))
        diverged = replaying.divergence_of(told, outcome, problem)
        if problem:
            click.echo(
                f"aiowhy: {'failed' if diverged else 'reproduced'}: {printable(problem.text)}", err=True
            )
        if diverged:
            click.echo(f"aiowhy: {diverged}", err=True)
    exit_as(ended)

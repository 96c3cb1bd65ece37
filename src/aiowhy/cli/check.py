from dataclasses import replace
from pathlib import Path

import click

from aiowhy.cli.loading import open_model, print_json
from aiowhy.cli.options import SECONDS, json_option, trace_argument


@click.command("check")
@trace_argument
@click.option("--ignore", multiple=True, metavar="RULE", help="Leave this rule out.")
@click.option("--blocked", type=SECONDS, help="How long a step may hold the loop.  [default: 100ms]")
@json_option
def command(trace: Path | None, ignore: tuple[str, ...], blocked: float | None, as_json: bool) -> int:
    """Find lost work, deadlocks and a blocked loop. Exits with 1 if there are findings."""
    from aiowhy import rules

    settings = rules.load_settings()
    ignored = rules.known_rules((name for names in ignore for name in names.split(",")), "--ignore")
    if blocked == 0:
        raise click.BadParameter("it must be above 0", param_hint="--blocked")
    settings = replace(
        settings, ignore=settings.ignore | ignored, blocked_seconds=blocked or settings.blocked_seconds
    )
    model = open_model(trace)
    findings = rules.find(model, settings)
    unread = rules.unread_so_far(model, settings)
    if as_json:
        described = {
            name: [each.to_json() for each in found]
            for name, found in (("findings", findings), ("unread", unread))
        }
        print_json({**described, "complete": model.complete, "missing": model.missing})
        return int(bool(findings))

    from aiowhy.analysis import words
    from aiowhy.terminal.console import make_console, plain
    from aiowhy.terminal.findings import print_findings
    from aiowhy.terminal.report import print_missing, why_empty

    console = make_console()
    verdict = words.count(len(findings), "finding") if findings else "No findings"
    if not findings and not len(model.steps):
        verdict += f", as nothing was recorded: {why_empty(model)}"
    console.print(plain(f"{verdict}.", "bold"))
    print_missing(console, model)
    print_findings(console, model, findings)
    if unread:
        console.print()
        console.print(plain("Not counted, as the program may still read these:", "bold"))
        print_findings(console, model, unread)
    return int(bool(findings))

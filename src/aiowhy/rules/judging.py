"""Applying the rules, and turning their faults into findings."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib import import_module

from aiowhy.analysis.words import MOST_NAMED
from aiowhy.model import NONE, Model
from aiowhy.model.places import Site
from aiowhy.model.table import Flags
from aiowhy.rules.comments import Comments
from aiowhy.rules.finding import RULES, Evidence, Finding
from aiowhy.rules.run import Fact, Fault, Run
from aiowhy.rules.settings import Settings


def judge(model: Model, settings: Settings, tasks: Flags | None) -> list[Finding]:
    run = Run(model, settings, tasks)
    modules = {rule: import_module(f"aiowhy.rules.{rule.replace('-', '_')}") for rule in RULES}
    return findings_of(run, {rule: module.faults for rule, module in modules.items()})


def findings_of(run: Run, rules: dict[str, Callable[[Run], Iterable[Fault]]]) -> list[Finding]:
    comments = Comments(run.model.sites, run.syntax)
    return [
        _finding(run.model, rule, fault)
        for rule, faults in rules.items()
        if rule not in run.settings.ignore
        for fault in _one_per_line(faults(run))
        if not run.settings.ignores(rule, fault.at.file) and not comments.ignore(rule, fault.at)
    ]


def _one_per_line(faults: Iterable[Fault]) -> list[Fault]:
    by_line: dict[tuple[str, int], list[Fault]] = {}
    for fault in faults:
        if fault.at.is_user:
            by_line.setdefault((fault.at.file, fault.at.line), []).append(fault)
    return [_merged(by_line[line]) for line in sorted(by_line)]


def _merged(faults: list[Fault]) -> Fault:
    """A line that starts many kinds of task can have unlike faults. The first must not hide the rest."""
    first = faults[0]
    others = [
        message for message in dict.fromkeys(each.message for each in faults) if message != first.message
    ]
    also = [Fact(f"also from this line: {message.removesuffix('.')}") for message in others[:MOST_NAMED]]
    return replace(first, count=sum(fault.count for fault in faults), facts=[*first.facts, *also])


def _finding(model: Model, rule: str, fault: Fault) -> Finding:
    steps = sorted({int(fact.step) for fact in fault.facts if fact.step != NONE})
    frames = [Fact(model.sites[site].name, site) for site in fault.traceback]
    return Finding(
        rule=rule,
        file=fault.at.file,
        line=fault.at.line,
        source=_source(model, fault.at),
        message=fault.message,
        fix=fault.fix,
        count=fault.count,
        evidence=tuple(_evidence(model, fact) for fact in fault.facts),
        traceback=tuple(_evidence(model, frame) for frame in frames),
        steps=tuple(int(model.causes.id[step]) for step in steps),
        step_indexes=tuple(steps),
    )


def _evidence(model: Model, fact: Fact) -> Evidence:
    site = model.sites[fact.site]
    step = None if fact.step == NONE else int(model.causes.id[fact.step])
    return Evidence(fact.text, site.file, site.line, _source(model, site), step)


def _source(model: Model, site: Site) -> str:
    return model.sites.source.get(site.file, {}).get(site.line, "").strip()

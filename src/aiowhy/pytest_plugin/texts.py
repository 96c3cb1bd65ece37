"""What a test's report says."""

import os
from collections.abc import Sequence

import numpy as np

from aiowhy.analysis import words
from aiowhy.analysis.story import Story
from aiowhy.model import Model
from aiowhy.rules import Finding
from aiowhy.terminal.console import captured
from aiowhy.terminal.findings import print_findings
from aiowhy.terminal.story import print_story

_LAST_STEPS = 12


def findings_text(model: Model, findings: Sequence[Finding], remark: str = "") -> str:
    """The first line is what pytest's short summary shows."""
    places = [f"{each.rule} at {os.path.basename(each.file)}:{each.line}" for each in findings]
    headline = "\n".join(filter(None, [f"aiowhy: {words.listed(places)}", remark]))
    return f"{headline}\n{captured(print_findings, model, findings)}"


def end_of_story(model: Model, until: float) -> str:
    steps = np.flatnonzero(model.causes.shown & (model.steps.start <= until))
    if not len(steps):
        return ""
    story = captured(print_story, model, Story(model).entries(steps[-_LAST_STEPS:].tolist()))
    earlier = len(steps) - _LAST_STEPS
    return f"{words.count(earlier, 'earlier step')} left out\n{story}" if earlier > 0 else story

"""Where a finding stands on a timeline."""

from aiowhy.model import NONE
from aiowhy.rules.finding import Finding


def step_indexes(finding: Finding) -> dict[int | None, int]:
    """The model's index of each step that a finding cites by number."""
    return dict(zip(finding.steps, finding.step_indexes, strict=True))


def focus_of(finding: Finding) -> int:
    """The step at the finding's own line; or else the latest of its steps; or NONE."""
    indexes = step_indexes(finding)
    own = (fact.step for fact in finding.evidence if (fact.file, fact.line) == (finding.file, finding.line))
    return next((indexes[step] for step in own if step in indexes), max(finding.step_indexes, default=NONE))

"""Each program must give exactly the findings that its comments mark, on asyncio's loop and on uvloop."""

import json
from dataclasses import replace

import pytest

from aiowhy.rules import RULES
from rule_programs import LOOPS, Program, findings_of, look_alikes
from support import case_facts, cases


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("program", look_alikes(), ids=lambda program: program.name)
def test_look_alike(program, loop, tmp_path):
    if not program.runs_on(loop):
        pytest.skip("not on this loop or this Python")
    findings = findings_of(program, tmp_path, loop)
    shown = json.dumps([finding.to_json() for finding in findings], indent=1)
    assert {(finding.rule, finding.line) for finding in findings} == program.expected, shown
    for words in program.says:
        assert words in shown


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("case", cases(*RULES), ids=lambda case: case.name)
def test_bug_is_found_at_one_of_its_lines(case, loop, tmp_path):
    facts = case_facts(case)
    program = Program(
        case.name, (case / "bug.py").read_text(), {"hangs"} if facts["kind"] == "deadlock" else set()
    )
    findings = findings_of(program, tmp_path, loop, until={facts["kind"]})
    # uvloop stops one batch later, and polls a socket before it reads. So these two do no harm there.
    if loop == "uvloop" and case.name in ("museum_visit", "freight_scale"):
        assert findings == []
        return
    [finding] = findings
    assert finding.rule == facts["kind"]
    assert finding.line in facts["lines"]
    assert finding.source == program.source.splitlines()[finding.line - 1].strip()
    assert finding.steps


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("case", cases(), ids=lambda case: case.name)
def test_fixed_program_has_no_finding(case, loop, tmp_path):
    assert (
        findings_of(Program(case.name, (case / "fixed.py").read_text()), tmp_path, loop, must_pass=False)
        == []
    )


@pytest.mark.parametrize(
    "program",
    [each for each in look_alikes() if each.name.startswith("abandoned-task/") and not each.options],
    ids=lambda program: program.name,
)
def test_abandoned_tasks_on_an_untested_python(program, tmp_path):
    program = replace(program, source=f"import sys; sys.abiflags = 't'; {program.source}")
    assert {(finding.rule, finding.line) for finding in findings_of(program, tmp_path)} == program.expected

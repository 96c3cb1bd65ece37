"""The examples in docs/rules.md do what the page says."""

import re

import pytest

from aiowhy.rules import RULES, load_settings
from rule_programs import Program, findings_of
from support import ROOT, VERSION

PAGE = (ROOT / "docs" / "rules.md").read_text(encoding="utf-8")
DIFFS = dict(re.findall(r"^## ([a-z-]+)\n.*?^```diff\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))


def side_of(rule, sign):
    if rule == "eager-ignored" and VERSION < (3, 14):
        pytest.skip("the example needs Python 3.14")
    return "".join(f"{line[1:]}\n" for line in DIFFS[rule].splitlines() if line[:1] in f" {sign}")


def block(language):
    [text] = re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    return text


@pytest.mark.parametrize("rule", RULES)
def test_the_failing_example_has_its_finding(rule, tmp_path):
    program = Program(rule, side_of(rule, "-"), {"hangs"} if rule == "deadlock" else set())
    [finding] = findings_of(program, tmp_path)
    assert finding.rule == rule
    assert {(rule, finding.line)} == program.expected


@pytest.mark.parametrize("rule", RULES)
def test_the_corrected_example_has_none(rule, tmp_path):
    assert findings_of(Program(rule, side_of(rule, "+")), tmp_path) == []


def test_the_quoted_finding(project):
    project.record(side_of("lost-exception", "-").replace("  # <- lost-exception", ""))
    assert project.aiowhy("check").stdout.split() == block("text").split()


def test_the_comment_silences(tmp_path):
    source = block("python")
    assert findings_of(Program("silenced", source), tmp_path) == []
    assert findings_of(Program("bare", re.sub("#.*", "", source)), tmp_path)


def test_the_settings_are_read(tmp_path):
    (tmp_path / "pyproject.toml").write_text(block("toml"))
    settings = load_settings(tmp_path)
    assert (settings.ignore, settings.blocked_seconds) == ({"eager-ignored"}, 0.25)
    assert settings.ignores("blocked-loop", str(tmp_path.resolve() / "scripts" / "old" / "load.py"))

"""A trace of format 1, recorded on another machine, reads as it always did."""

import re

from aiowhy_probe import format
from support import ROOT

from .make_sample import HERE, text_of

SAMPLE = HERE / "version-1.aiowhy"


def test_the_sample_of_version_1(project):
    shown = project.json("show", SAMPLE)
    assert (shown["complete"], shown["exit_status"], len(shown["processes"])) == (True, 0, 2)
    assert [(task["name"], task["end"], task["cancelled_by"]) for task in shown["tasks"]] == [
        ("main", "returned", None),
        ("tea", "returned", None),
        ("cocoa", "raised", None),
        ("nap", "cancelled", "timeout"),
        ("stir", "returned", None),
    ]
    assert shown["tasks"][1]["created"] == {"file": "/sample/app.py", "line": 22}
    assert [(step["cause"]["kind"], *step["output"]) for step in shown["steps"] if step["output"]][:2] == [
        ("created", "tea started"),
        ("lock", "cocoa started"),
    ]
    assert sum(step["cause"]["kind"] == "yielded" for step in shown["steps"]) == 100
    assert "main" in project.aiowhy("why", "समय", SAMPLE).stdout


def test_the_sample_names_no_real_path():
    assert set(re.findall(r'"(/\w+)/', text_of(SAMPLE.read_bytes()))) == {"/sample", "/library"}


def test_the_manual_names_every_table():
    manual = (ROOT / "docs" / "trace-format.md").read_text(encoding="utf-8")
    assert [table for table in format.TABLES if f"`{table}`" not in manual] == []

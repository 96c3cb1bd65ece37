"""Random programs, recorded by aiowhy and by the reference recorder, must give the same story."""

import asyncio
import io
import json
import math
from contextlib import redirect_stdout

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aiowhy
from random_programs import END, programs
from reference_recorder import run_with_reference
from support import Project, imports_aiowhy

pytestmark = [
    # The reference runs in this process, and must be on the same Python as the recorded program.
    imports_aiowhy,
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.usefixtures("without_asyncios_log"),
]


@pytest.fixture(autouse=True, scope="module")
def no_relay_is_slow():
    """The story shows a relay that held the loop, as one does that a long collection falls into."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("aiowhy.model.causes._NOTABLE_SECONDS", math.inf)
        yield


def story_of_reference(code, loop_type):
    reference = run_with_reference(code, loop_type)
    tasks = [task for task in reference.tasks if "shutdown_" not in task.coroutine]
    task_ids = {task: number for number, task in enumerate(tasks, 1)}
    step_ids = {step: number for number, step in enumerate(reference.steps, 1)}
    return {
        "tasks": [
            {
                "id": task_ids[task],
                "coroutine": task.coroutine,
                "parent": task_ids.get(task.parent),
                "created": {"line": task.line},
                "start": task.start,
                "end": task.end,
                "cancelled_by": task.cancelled_by,
            }
            for task in tasks
        ],
        "steps": [
            {
                "id": step_ids[step],
                "task": task_ids.get(step.task),
                "output": step.text.splitlines(),
                "cause": {"kind": step.kind, "step": step_ids.get(step.cause)},
                "paused_at": {"line": step.paused_at},
            }
            for step in reference.steps
        ],
    }


def only_keys_of(expected, actual):
    if not isinstance(expected, dict):
        return actual
    return {key: only_keys_of(value, actual[key]) for key, value in expected.items()}


def assert_same_story(recorded, expected):
    """Shutdown's order varies, so compare the steps before it, and the ends that it cannot affect."""
    last = next(step["id"] for step in expected["steps"] if END in step["output"])
    for wanted, step in zip(expected["steps"][:last], recorded["steps"][:last], strict=True):
        assert only_keys_of(wanted, step) == wanted
    begun = {step["task"] for step in expected["steps"][:last]} - {None}
    unfinished = {step["task"] for step in expected["steps"][last:]}
    for number in begun:
        wanted, task = dict(expected["tasks"][number - 1]), recorded["tasks"][number - 1]
        if number in unfinished:
            del wanted["end"], wanted["cancelled_by"]
        elif wanted["end"] == "cancelled" and wanted["cancelled_by"] is None:
            # Nobody cancelled the task itself, only something that it awaited.
            del wanted["cancelled_by"]
        assert only_keys_of(wanted, task) == wanted
    assert recorded["complete"]
    assert "unknown" not in {step["cause"]["kind"] for step in recorded["steps"]}
    assert "pending" not in {task["end"] for task in recorded["tasks"] if task["id"] in begun}


def check_in_process(source, loop_type):
    code = compile(source, "/programs/app.py", "exec")
    with redirect_stdout(io.TextIOWrapper(io.BytesIO())), aiowhy.record() as recording:
        exec(code, {"__name__": "__main__"})
    assert_same_story(recording.to_json(), story_of_reference(code, loop_type))
    return recording


@settings(max_examples=250)
@given(programs())
def test_stock_loop(source):
    check_in_process(source, asyncio.SelectorEventLoop)


@settings(max_examples=120)
@given(programs(uvloop=True))
def test_uvloop(source):
    check_in_process(source, pytest.importorskip("uvloop").Loop)


@settings(max_examples=60)
@given(programs())
def test_debug_mode(source):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONASYNCIODEBUG", "1")
        check_in_process(source, asyncio.SelectorEventLoop)


@settings(max_examples=8)
@given(source=programs())
def test_through_the_commands(tmp_path_factory, source):
    project = Project(tmp_path_factory.mktemp("random"))
    path = project.write(source)
    assert project.record(path).returncode == 0
    expected = story_of_reference(compile(source, str(path), "exec"), asyncio.SelectorEventLoop)
    assert_same_story(json.loads(project.aiowhy("show", "--json").stdout), expected)


@settings(max_examples=40)
@given(programs(), st.data())
def test_everything_can_be_told_and_asked_about(source, data):
    recording = check_in_process(source, asyncio.SelectorEventLoop)
    questions = [task["label"] for task in recording.tasks] + [
        f"step {step['id']}" for step in recording.steps
    ]
    questions += [line for step in recording.steps for line in step["output"]]
    questions += [
        f"app.py:{step['paused_at']['line']}" for step in recording.steps if step["paused_at"]["line"]
    ]
    for text in [str(recording), *map(recording.why, data.draw(st.permutations(questions))[:25])]:
        assert "unknown" not in text
        assert "Nothing in this run" not in text

from support import EXAMPLES, needs_eager


def outline(told):
    labels = {task["id"]: task["label"] for task in told.tasks}
    return [(labels[step["task"]], *step["cause"].values(), step["output"]) for step in told.steps]


def test_await_order(tell):
    told = tell(EXAMPLES / "await_order.py")
    assert outline(told) == [
        ("main", "created", None, ["both ordered"]),
        ("prepare #1", "created", 1, ["tea started"]),
        ("prepare #2", "created", 1, ["toast started"]),
        ("prepare #1", "timer", 2, ["tea ready"]),
        ("prepare #2", "timer", 3, ["toast ready"]),
        ("main", "task-done", 5, ["toast served", "tea served"]),
    ]
    assert "creating a task only queues it" in told.why("both ordered")
    assert "main was awaiting prepare #2, but awaiting a task does not move it up" in told.why("tea started")
    assert "prepare #1 was ahead of it in the queue" in told.why("toast started")
    assert "`await tea` at line 17 did not pause, because that task was done" in told.why("tea served")
    assert "did not pause at line 17, as that task was done already: await tea" in told.story


@needs_eager
def test_eager_start(tell):
    told = tell(EXAMPLES / "eager_start.py")
    assert outline(told)[:3] == [
        ("main", "created", None, ["both ordered"]),
        ("prepare #1", "created", 1, ["tea started"]),
        ("prepare #2", "created", 1, ["toast started"]),
    ]
    assert [step["inside"] for step in told.steps] == [None, 1, 1, None, None, None]
    assert [task["start"] for task in told.tasks] == ["lazy", "eager", "eager"]
    printed = [line.partition("> ")[2] for line in told.story.splitlines() if "> " in line]
    assert printed == told.result.stdout.splitlines()
    assert "an eager task runs inside the call that creates it" in told.why("both ordered")
    assert "ran inside that call, up to its first pause, before main went on" in told.why("tea started")


def test_never_awaited_tasks(tell):
    told = tell(EXAMPLES / "never_awaited_tasks.py")
    fates = [(task["start"], task["end"], task["cancelled_by"]) for task in told.tasks]
    assert fates == [("lazy", "returned", None), *[("lazy", "cancelled", "shutdown")] * 2]
    assert "It could not run until main returned" in told.why("tea started")
    answer = told.why("tea ready")
    assert 'prepare #1 and prepare #2 stopped short of line 7: print(f"{item} ready")' in answer
    assert "Shutdown cancelled it after it had paused at line 6 for 100 ms: main had returned" in answer


def test_grandchild(tell):
    told = tell(EXAMPLES / "grandchild.py")
    task = told.task("wash_up")
    assert (task["start"], task["end"], task["cancelled_by"]) == ("never", "cancelled", "shutdown")
    assert task["parent"] == told.task("cook")["id"]
    assert task["created"] == {"file": str(EXAMPLES / "grandchild.py"), "line": 10}
    for question in ("wash_up", "washing up", "grandchild.py:5"):
        assert "Shutdown cancelled it before its first line" in told.why(question)


def test_run_tells_the_story_on_stderr(project):
    result = project.aiowhy("run", EXAMPLES / "await_order.py")
    assert result.stdout == project.python(EXAMPLES / "await_order.py").stdout
    assert "they are only queued" in result.stderr
    assert "its 200 ms timer fired" in result.stderr

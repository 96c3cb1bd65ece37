import textwrap

import pytest

import aiowhy


class Told:
    """A program, recorded by `aiowhy run` and loaded."""

    def __init__(self, project, program, *options):
        trace = project.folder / "told.aiowhy"
        if isinstance(program, str):
            program = "import asyncio\n" + textwrap.dedent(program).lstrip("\n")
        self.result = project.record(program, "-o", trace, *options)
        self.recording = aiowhy.load(trace)
        self.tasks, self.steps = self.recording.tasks, self.recording.steps
        self._project, self._trace = project, trace

    def task(self, label):
        (task,) = [task for task in self.tasks if task["label"] == label]
        return task

    def printing(self, text):
        (step,) = [step for step in self.steps if text in step["output"]]
        return step

    def step(self, number):
        return next(step for step in self.steps if step["id"] == number)

    def why(self, what, match=1):
        return " ".join(self.recording.why(what, match).split())

    @property
    def story(self):
        """All of `aiowhy show`, with no line wrapped."""
        return self._unwrapped("show", "--all")

    @property
    def findings(self):
        return self._unwrapped("check")

    def _unwrapped(self, *command):
        environment = {**self._project.environment, "COLUMNS": "1000"}
        return self._project.aiowhy(*command, self._trace, env=environment).stdout


@pytest.fixture
def tell(project):
    """Record a path, or source text. Source gets `import asyncio` as its line 1, and must exit with 0."""

    def tell(program, *options, status=0):
        told = Told(project, program, *options)
        assert told.result.returncode == status, told.result.stderr
        return told

    return tell


@pytest.fixture(params=["asyncio", "uvloop"])
def tell_main(request, tell):
    """Record source that defines `main`, once on each kind of loop."""
    pytest.importorskip(request.param)
    return lambda source, **options: tell(
        f"{textwrap.dedent(source)}\nimport {request.param}\n{request.param}.run(main())\n", **options
    )

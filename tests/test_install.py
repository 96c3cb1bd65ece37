"""Installed outside the checkout, the product runs."""

import shutil
import sys

import pytest

from support import EXAMPLES, ROOT


def from_wheel(project, source):
    built = project.python("-m", "pip", "wheel", "-q", "--no-deps", "-w", "wheels", source)
    assert built.returncode == 0, built.stderr
    return next(project.folder.glob("wheels/*.whl"))


def from_git(project, source):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
        project.call("git", "-C", source, *words).check_returncode()
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [from_wheel, from_git])
def test_installed_copy_runs(project, package):
    source = project.folder / "source"
    shutil.copytree(ROOT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    requirement = package(project, source)
    project.python("-m", "venv", "--without-pip", "env").check_returncode()
    scripts = project.folder / "env" / ("Scripts" if sys.platform == "win32" else "bin")
    python = shutil.which("python", path=scripts)
    installed = project.python(
        "-m", "pip", "--python", python, "install", "-q", "--no-compile", requirement, "pytest"
    )
    assert installed.returncode == 0, installed.stderr
    shutil.rmtree(source / "src")

    aiowhy = shutil.which("aiowhy", path=scripts)
    run = project.call(aiowhy, "run", shutil.copy(EXAMPLES / "await_order.py", project.folder))
    assert run.returncode == 0
    assert "it was first in line" in run.stderr
    assert project.call(aiowhy, "check").returncode == 0
    assert project.call(aiowhy, "view", "-o", "page.html").returncode == 0
    assert "tea started" in (project.folder / "page.html").read_text(encoding="utf-8")

    # pytest looks at the files of an installed plugin, which an editable install does not list.
    project.write("def test_nothing(): import aiowhy", "test_it.py")
    strict = project.call(aiowhy, "run", "-q", python, "-m", "pytest", "-W", "error", "test_it.py")
    assert strict.returncode == 0, strict.stdout + strict.stderr

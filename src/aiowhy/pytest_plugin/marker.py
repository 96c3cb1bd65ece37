"""What the marker exempts a test from."""

import pytest

from aiowhy.pytest_plugin import MARKER


def ignored_names(item: pytest.Item) -> set[str]:
    """The names in the markers of a test, its class and its module."""
    return {str(name) for marker in item.iter_markers(MARKER) for name in marker.args}


def is_exempt(item: pytest.Item, name: str | None = None) -> bool:
    """Whether a marker names `name`, or names nothing and so covers everything."""
    return any(not marker.args or name in marker.args for marker in item.iter_markers(MARKER))

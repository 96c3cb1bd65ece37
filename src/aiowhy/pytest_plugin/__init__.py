"""The pytest plugin. pytest loads this module in every run, so it only declares the options."""

import pytest

MARKER = "aiowhy_ignore"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("aiowhy", "asyncio scheduling (aiowhy)")
    group.addoption(
        "--aiowhy",
        action="store_true",
        help="Fail tests that lose work or block the loop, and tell the story of tests that fail.",
    )
    group.addoption(
        "--aiowhy-explore",
        type=int,
        default=0,
        metavar="N",
        help="Run each async test under N other real timings.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{MARKER}(*rules): exempt a test from these aiowhy rules, or with none named, from aiowhy.",
    )
    if config.option.aiowhy:
        from aiowhy.pytest_plugin.checking import Checking

        config.pluginmanager.register(Checking(config), "aiowhy-checking")
    if config.option.aiowhy_explore:
        from aiowhy.pytest_plugin.exploring import Exploring

        config.pluginmanager.register(Exploring(config), "aiowhy-exploring")

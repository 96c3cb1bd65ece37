"""The pytest plugin. pytest loads this module in every run, so it only declares the options."""

import pytest

MARKER = "aiowhy_ignore"
EXPLORE_MARKER = "aiowhy_explore"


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
    group.addoption("--aiowhy-seed", type=int, default=0, metavar="N", help="Which timings to explore.")
    group.addoption(
        "--aiowhy-max-delay", type=float, metavar="SECONDS", help="The most that one run is delayed."
    )
    group.addoption("--aiowhy-sleep-as-io", action="store_true", help="Let single sleeps run long, too.")
    group.addoption(
        "--aiowhy-allow-network", action="store_true", help="Let explored tests reach other hosts."
    )
    group.addoption("--aiowhy-replay", metavar="TOKEN", help="Run under one timing that was found.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{MARKER}(*rules): exempt a test from these aiowhy rules, or with none named, from aiowhy.",
    )
    if config.option.aiowhy:
        from aiowhy.pytest_plugin.checking import Checking

        config.pluginmanager.register(Checking(config), "aiowhy-checking")
    config.addinivalue_line(
        "markers",
        f"{EXPLORE_MARKER}(runs, seed, max_delay, sleep_as_io, timeout): explore this test's timings.",
    )
    if config.option.aiowhy_explore or config.option.aiowhy_replay:
        _start_exploring(config)


def pytest_itemcollected(item: pytest.Item) -> None:
    if item.get_closest_marker(EXPLORE_MARKER):
        _start_exploring(item.config)


def _start_exploring(config: pytest.Config) -> None:
    if not config.pluginmanager.has_plugin("aiowhy-exploring"):
        from aiowhy.pytest_plugin.exploring import Exploring

        config.pluginmanager.register(Exploring(config), "aiowhy-exploring")

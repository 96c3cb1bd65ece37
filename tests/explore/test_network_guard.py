"""The guard, tested with raised audit events and a stand-in for uvloop: nothing here opens a connection."""

import asyncio
import sys

import pytest

import aiowhy
from aiowhy_probe import network_guard
from support import needs_eager

PROGRAM = """
    import asyncio, sys

    async def main():
        await asyncio.sleep(0.01)
        try:
            sys.audit("socket.connect", None, ("shop.invalid", 443))
        except BaseException:
            pass
        open("went on", "w").close()

    asyncio.run(main())
"""


@pytest.fixture
def hosts():
    seen = []
    network_guard.guard(seen.append)
    yield seen
    network_guard.guard(None)


@pytest.mark.parametrize(
    "event",
    [
        ("socket.connect", None, ("shop.invalid", 80)),
        ("socket.connect", None, ("192.0.2.1", 80)),
        ("socket.connect", None, ("2001:db8::1", 80, 0, 0)),
        ("socket.sendto", None, (b"shop.invalid", 53)),
        ("socket.getaddrinfo", "shop.invalid", 80, 0, 0, 0),
        ("socket.gethostbyname", "localhost.invalid"),
        ("subprocess.Popen", "curl", ["curl", "https://shop.invalid/pay"], None, None),
        ("os.system", b"git push me@shop.invalid:repo"),
    ],
)
def test_outside(hosts, event):
    sys.audit(*event)
    assert len(hosts) == 1


@pytest.mark.parametrize(
    "event",
    [
        ("socket.connect", None, ("127.0.0.1", 80)),
        ("socket.connect", None, ("::ffff:127.0.0.1", 80, 0, 0)),
        ("socket.connect", None, ("::1", 80, 0, 0)),
        ("socket.connect", None, "app.sock"),
        ("socket.sendmsg", None, None),
        ("socket.getaddrinfo", "LocalHost", 80, 0, 0, 0),
        ("socket.getaddrinfo", None, 80, 0, 0, 0),
        ("subprocess.Popen", "curl", ["curl", "http://localhost:8000/"], None, None),
        ("subprocess.Popen", "echo", ["echo", "https://shop.invalid/"], None, None),
    ],
)
def test_this_machine(hosts, event):
    sys.audit(*event)
    assert hosts == []


def test_uvloop_is_covered(hosts):
    class Loop:
        def getaddrinfo(self, *args, **options):
            pass

        create_connection = getnameinfo = create_datagram_endpoint = sock_connect = getaddrinfo

    network_guard.cover_uvloop(type("uvloop", (), {"Loop": Loop}))
    Loop().create_connection(None, host="one.invalid")
    Loop().sock_connect(None, ("two.invalid", 1))
    Loop().getaddrinfo("localhost", 1)
    assert hosts == ["one.invalid", "two.invalid"]


@pytest.mark.parametrize(
    "command", [["explore", "--runs", "2"], pytest.param(["compare"], marks=needs_eager)]
)
def test_a_command_stops_the_program(project, command):
    program = project.write(PROGRAM)
    stopped = project.aiowhy(*command, program)
    assert stopped.returncode == 2
    assert "shop.invalid" in stopped.stderr
    assert "--allow-network" in stopped.stderr
    assert not (project.folder / "went on").exists()

    assert project.aiowhy(*command, "--allow-network", program).returncode == 0
    assert (project.folder / "went on").exists()


def test_a_function_is_stopped():
    async def main():
        await asyncio.sleep(0.01)
        sys.audit("socket.connect", None, ("shop.invalid", 443))

    with pytest.raises(aiowhy.AiowhyError, match=r"shop\.invalid"):
        aiowhy.explore(main)
    assert aiowhy.explore(main, runs=3, allow_network=True).runs == 3
    asyncio.run(main())

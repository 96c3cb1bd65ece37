"""Running a program under a chosen timing.

The ready queue stays FIFO and timers keep their order. All that a `Plan` can do is make something take longer:
a step, a thread, or the arrival of data. Each such place has a key that names it by who got there and for
the how-manieth time, so the same key means the same place in another run. The search lives elsewhere: this
package only carries out one plan and tells what happened.

AIOWHY_TIMING holds a JSON object: `plan` (the fields of a `Plan`) and `outcome` (a file to report to), or
`serve` (the supervisor's process id) to fork a run for each plan that the supervisor sends.
"""


def prepare(setting: str) -> None:
    """Runs as the interpreter starts, before any code of the program."""
    if setting.startswith('{"serve"'):
        from aiowhy_probe.timing import fork_server

        fork_server.serve_when_ready(setting)


def arm(setting: str) -> None:
    """Runs when asyncio has been imported."""
    if not setting.startswith('{"serve"'):
        from aiowhy_probe.timing import process

        process.run_as_told(setting)

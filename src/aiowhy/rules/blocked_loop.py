"""A step held the loop for long, while others were due."""

import ast
import os
from collections.abc import Iterator
from dataclasses import replace

from aiowhy.analysis import words
from aiowhy.analysis.phrases import at
from aiowhy.model import NONE, Model
from aiowhy.model.kinds import End
from aiowhy.model.table import one_of, pick, unique
from aiowhy.rules.blocks import Block, find_blocks
from aiowhy.rules.run import Fact, Fault, Run
from aiowhy.rules.syntax import covers, last_name, walk
from aiowhy.rules.victims import Delayed, Victims
from aiowhy.rules.waits import FOR_TASKS
from aiowhy_probe import format

# Another task counts as delayed when it was due for this share of the limit.
_LEAST_DELAY = 0.1
# A step that had lasted this many times the limit when the program was ended counts as endless.
_ENDLESS = 5


def faults(run: Run) -> Iterator[Fault]:
    model, limit = run.model, run.settings.blocked_seconds
    victims = Victims(run, limit * _LEAST_DELAY)
    worst: dict[int, Fault] = {}
    for block in find_blocks(model, limit):
        unended = block.step != NONE and model.steps.state[block.step] == format.RUNNING
        delayed, total = victims.still_due(block) if unended else victims.of(block)
        if total or (unended and block.end - block.start > limit * _ENDLESS and _was_given_up(run, block)):
            first = worst.get(block.site)
            worst[block.site] = (
                replace(first, count=first.count + 1)
                if first
                else _describe(run, block, delayed, total, unended)
            )
    return iter(worst.values())


def _was_given_up(run: Run, block: Block) -> bool:
    """Whether the program was ended in this step. Whom the step itself had woken is not on record."""
    model, tasks = run.model, run.model.tasks
    others = (tasks.end == End.PENDING) & (tasks.loop == block.loop) & (tasks.last_step != block.step)
    others &= ~one_of(pick(model.steps.state, tasks.last_step, 0), format.SLEEP, *FOR_TASKS)
    return bool(run.is_over[run.loop_process[block.loop]] and (model.trace.exit["timed_out"] or others.any()))


def _describe(run: Run, block: Block, delayed: list[Delayed], total: int, unended: bool) -> Fault:
    model = run.model
    who = model.actor(block.step) if block.step != NONE else model.sites[block.site].name
    message = f"{who} held the loop for {words.duration(block.end - block.start)}"
    if total:
        message += f", and delayed {words.listed([each.name for each in delayed], total)}"
    message += ". It was still running when the record ends." if unended else "."
    how = "computing" if block.on_cpu else "in a blocking call"
    spent = f"{who} spent {words.duration(block.seconds)} {how}{at(model, block.site)}{_inside(model, block)}"
    verb = "was overdue by" if unended else "ran, held up for"
    evidence = [
        Fact(f"{each.name} {verb} {words.duration(each.seconds)}", step=each.step) for each in delayed
    ]
    return Fault(
        model.sites[block.site], message, _fix(run, block), [Fact(spent, block.site, block.step), *evidence]
    )


def _inside(model: Model, block: Block) -> str:
    inside = model.sites[block.innermost]
    if block.unseen:
        return " or further on: the step resumed there, and kept the GIL to its end"
    if inside.is_user and block.kept_the_gil:
        return ", or in an operator that ran just before it"
    if inside.is_user or inside.file[:1] in "<" or inside.is_probe:
        return ""
    return f", in {inside.name} ({model.sites.location(block.innermost)})"


def _fix(run: Run, block: Block) -> str:
    if block.on_cpu and _never_suspends(run, block):
        return "The awaits in this loop never suspend. Add `await asyncio.sleep(0)`, or a real wait."
    if block.on_cpu:
        return "Move the work to a thread or a process pool, or break it up with `await asyncio.sleep(0)`."
    if "sleep" in map(last_name, run.syntax.expressions(run.model.sites[block.site])):
        return "Use `await asyncio.sleep()`, or run this function with asyncio.to_thread()."
    if os.path.basename(run.model.sites[block.innermost].file) == "threading.py":
        return "This waits for another thread. Await asyncio's counterpart, or wait in asyncio.to_thread()."
    return "Use an asynchronous call and non-blocking sockets, or run it with asyncio.to_thread()."


def _never_suspends(run: Run, block: Block) -> bool:
    """Whether the step was seen in a loop that has awaits, and did not pause in it."""
    model, looks = run.model, run.model.table("long_samples")
    seen = unique(looks.site[(looks.time > block.start) & (looks.time <= block.end)])
    paused = model.sites[model.steps.site[block.step] if block.step != NONE else 0]
    loops = [
        statement
        for site in seen[model.sites.is_user[seen]]
        for statement in run.syntax.path(model.sites[site])
        if isinstance(statement, ast.While | ast.For | ast.AsyncFor) and not covers(statement, paused.line)
    ]
    return any(isinstance(node, ast.Await | ast.AsyncFor) for node in walk(loops))

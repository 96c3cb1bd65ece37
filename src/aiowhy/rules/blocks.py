"""The stretches for which the user's code held a loop, from the sampler's looks."""

from dataclasses import dataclass

import numpy as np

from aiowhy.model import NONE, Model
from aiowhy.model.table import Indexes, Table, Times, unique
from aiowhy_probe import format

# A look that came this late, with the thread hardly running meanwhile, may only show a paused machine.
_LATE_SECONDS = 0.04
_HARDLY_RUNNING = 0.1
# Looks that are further apart than this are not of one callback.
_UNSEEN_SECONDS = 0.025


@dataclass(frozen=True)
class Block:
    loop: int
    # NONE for a compiled loop's protocol callback, which is no step.
    step: int
    start: float
    end: float
    # The user's line at which most of the time went, the line that it had called into, and its seconds.
    site: int
    innermost: int
    seconds: float
    on_cpu: bool
    # Python gives up the GIL only at a call or a loop's end, so the time may lie just before `site`.
    kept_the_gil: bool
    # Whether no look fell in the step, so that `site` is only where it resumed.
    unseen: bool
    # Since when a socket was ready, or infinite.
    input_since: float


def find_blocks(model: Model, limit: float) -> list[Block]:
    """Longest first."""
    steps, looks = model.steps, model.table("long_samples")
    if not len(looks):
        return []
    long = np.flatnonzero(steps.end - steps.start >= limit)
    long = long[(steps.source[long] != format.EAGER) & ~steps.carried[long]]
    blocks = []
    for loop in unique(looks.loop[looks.loop != NONE]).tolist():
        rows = np.flatnonzero(looks.loop == loop)
        own = long[steps.loop[long] == loop]
        spans = [*zip(own.tolist(), steps.start[own].tolist(), steps.end[own].tolist(), strict=True)]
        times, previous = looks.time[rows], looks.previous[rows]
        for step, start, end in spans + _between_steps(model, looks, rows, limit):
            during = rows[times.searchsorted(start, "right") : previous.searchsorted(end)]
            if len(during) and (block := _measure(model, looks, during, (loop, step, start, end), limit)):
                blocks.append(block)
    return sorted(blocks, key=lambda block: block.start - block.end)


def _between_steps(model: Model, looks: Table, rows: Indexes, limit: float) -> list[tuple[int, float, float]]:
    """Runs of looks that found the user's code running outside any step."""
    rows = rows[(looks.step[rows] == NONE) & (looks.site[rows] != 0)]
    if not len(rows) or model.loops[looks.loop[rows[0]]].type.startswith("asyncio."):
        return []
    on_loop = model.steps.by_loop.of(looks.loop[rows[0]])
    gap = model.steps.start[on_loop].searchsorted(looks.time[rows])
    after = np.append(-np.inf, model.steps.end[on_loop])[gap]
    apart = (np.diff(gap) != 0) | (looks.previous[rows[1:]] - looks.time[rows[:-1]] > _UNSEEN_SECONDS)
    firsts = np.flatnonzero(np.append(True, apart))
    starts = np.maximum(looks.previous[rows[firsts]], after[firsts])
    ends = looks.time[rows[np.append(firsts[1:], len(rows)) - 1]]
    long = ends - starts >= limit
    return [(NONE, start, end) for start, end in zip(starts[long].tolist(), ends[long].tolist(), strict=True)]


def _measure(
    model: Model, looks: Table, rows: Indexes, span: tuple[int, int, float, float], limit: float
) -> Block | None:
    loop, step, start, end = span
    seconds = np.minimum(looks.time[rows], end) - np.maximum(looks.previous[rows], start)
    site = np.where(looks.time[rows] <= end, looks.site[rows], 0)
    # Code that holds the GIL can keep the look out until it has left the user's function, or its step.
    in_plumbing = model.sites.flags(lambda site: site.is_probe or site.is_asyncio)[looks.innermost[rows]]
    missed = (site == 0) & ((looks.step[rows] != step) | (in_plumbing & (seconds > _LATE_SECONDS)))
    unseen = not site.any()
    site[missed] = _resumed_at(model, step) if unseen else site[site != 0][-1]
    own = _own_seconds(looks, rows, seconds, site)
    if not own.any() or (end - start) - (seconds.sum() - own.sum()) < limit or own.sum() < (end - start) / 4:
        return None
    by_site = np.bincount(site, own)
    worst = int(by_site.argmax())
    there = site == worst
    kept_out = there & (looks.ran[rows] / 1e6 > _LATE_SECONDS)
    ready = rows[looks.flags[rows] & format.INPUT_WAITING != 0]
    return Block(
        loop=loop,
        step=step,
        start=start,
        end=end,
        site=worst,
        innermost=int(np.bincount(looks.innermost[rows[there]], own[there]).argmax()),
        seconds=float(by_site[worst] / seconds.sum() * (end - start)),
        on_cpu=bool(looks.ran[rows[there]].sum() / 1e6 > _HARDLY_RUNNING * seconds[there].sum()),
        kept_the_gil=bool(own[kept_out].sum() > by_site[worst] / 2),
        unseen=unseen,
        input_since=float(looks.time[ready].min(initial=np.inf)),
    )


def _own_seconds(looks: Table, rows: Indexes, seconds: Times, site: Indexes) -> Times:
    """Of each look's time, what the user's line answers for."""
    stalled = (looks.time[rows] - looks.previous[rows] > _LATE_SECONDS) & (
        looks.ran[rows] / 1e6 < _HARDLY_RUNNING * seconds
    )
    # If timely looks found the same line in the same call, it was only the sampler that was late.
    timely = [np.bincount(place, ~stalled)[place] for place in (site, looks.innermost[rows])]
    stalled &= np.minimum(*timely) < 2
    own: Times = np.maximum(seconds - looks.collecting[rows] / 1e6, 0)
    own[stalled | (site == 0) | (looks.flags[rows] & format.SETTING_UP != 0)] = 0
    return own


def _resumed_at(model: Model, step: int) -> int:
    steps = model.steps
    if step == NONE:
        return 0
    previous, task = steps.previous[step], steps.task[step]
    function = model.tasks.function[task] if task != NONE else steps.callback[step]
    site = steps.site[previous] if previous != NONE else function
    return int(site) if model.sites.is_user[site] else 0

"""Which line of code had each loop, at every moment."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aiowhy.analysis.spans import expand, group_time, run_starts
from aiowhy.model import NONE, Model
from aiowhy.model.places import Site
from aiowhy.model.table import Indexes, Table, Times, pick, positions, unique
from aiowhy_probe import format

# Half the sampler's period. A look that comes late was held up by a call that kept the GIL, and shows it.
_SAMPLE_REACH = 0.005
# A step that usually takes the quick way says nothing of where its slow runs go, nor the other way round.
_SLOW_STEP = 0.0005


@dataclass(frozen=True)
class Line:
    """A line's share of one step."""

    site: int
    seconds: float
    # The line that it had called into, when it was seen. 0 when it was never seen, and `site` is only near.
    innermost: int


def lines_of_step(model: Model, step: int) -> list[Line]:
    """A step's own time by line, largest first. To ask about many steps, keep a `Blame`."""
    return Blame(model).lines_of_step(step)


class Blame:
    """A site is the user's innermost line. With none on the stack it is a library's, or 0 for asyncio's."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def lines_of_step(self, step: int) -> list[Line]:
        samples, steps = self._samples, self._model.steps
        rows = np.array(samples.where("step", step), np.intp)
        if not len(rows):
            return [Line(int(self.usual_site[step]), float(steps.seconds[step]), 0)]
        spans = np.diff(samples.start[rows], append=steps.end[step])
        # Eager steps that ran inside it are no part of its own time.
        spans *= steps.seconds[step] / (spans.sum() or 1)
        lines = []
        for site in unique(samples.site[rows]).tolist():
            here = samples.site[rows] == site
            innermost = np.bincount(samples.innermost[rows[here]], spans[here]).argmax()
            lines.append(Line(site, float(spans[here].sum()), int(innermost)))
        return sorted(lines, key=lambda line: -line.seconds)

    @cached_property
    def _samples(self) -> Table:
        """By step and time. Each stands for its step's time from `start` to the next one's."""
        model, seen = self._model, self._model.table("samples")
        in_library = model.sites.flags(_is_library)
        site = np.where(seen.site != 0, seen.site, np.where(in_library[seen.innermost], seen.innermost, 0))
        rows = np.flatnonzero((seen.step != NONE) & (site != 0))
        rows = rows[np.lexsort((seen.time[rows], seen.step[rows]))]
        step, time = seen.step[rows], seen.time[rows]
        before = np.roll(time, 1)
        start = np.where(run_starts(step), -np.inf, before + np.minimum((time - before) / 2, _SAMPLE_REACH))
        start = np.clip(start, model.steps.start[step], model.steps.end[step])
        return Table({"step": step, "start": start, "site": site[rows], "innermost": seen.innermost[rows]})

    @cached_property
    def usual_site(self) -> Indexes:
        """For each step, the line at which steps through the same stretch of code were most often seen.

        Most steps are too short to be seen. If none was, this is the line that ends or begins the stretch.
        """
        model, steps, samples = self._model, self._model.steps, self._samples
        function = pick(model.tasks.function, steps.task, 0) | steps.callback
        resumed = pick(steps.site, steps.previous, 0)
        np.copyto(resumed, function, where=resumed == 0)
        site = np.where(steps.site != 0, steps.site, resumed)
        own_work = model.sites.flags(lambda site: site.is_asyncio)
        site[own_work[site]] = 0
        # A builtin, as in call_later(1, time.sleep, 1), has no line. The one that sent it stands in.
        builtins = np.flatnonzero(model.sites.flags(lambda site: not site.line)[site] & (steps.task == NONE))
        for source, name in ((format.TIMER, "timers"), (format.THREAD, "calls")):
            sent = builtins[steps.source[builtins] == source]
            sender = pick(model.table(name).site, steps.link[sent], 0)
            site[sent] = np.where((sender != 0) & (site[sent] != 0), sender, site[sent])
        votes = np.flatnonzero(model.sites.is_user[samples.site])
        if len(votes):
            stretch = (resumed.astype(np.int64) * len(model.sites) + steps.site) * 2
            stretch += steps.seconds >= _SLOW_STEP
            stretches, winners = _commonest(stretch[samples.step[votes]], samples.site[votes])
            found = positions(stretches, stretch)
            np.copyto(site, winners[found], where=found != NONE)
        return site

    @cached_property
    def pieces(self) -> Table:
        """The steps' time, cut so that one `step` and one `site` had the `loop` from `start` to `end`.

        In order of loop and time.
        """
        steps, samples = self._model.steps, self._samples
        step = np.arange(len(steps), dtype=np.int32)
        start, site = steps.start, self.usual_site.copy()
        opening = run_starts(samples.step)
        site[samples.step[opening]] = samples.site[opening]
        moves = np.flatnonzero(run_starts(samples.site) & ~opening)
        nested = np.flatnonzero((steps.source == format.EAGER) & (steps.link != NONE))
        if len(moves) or len(nested):
            cuts = [self._moves(moves, nested), self._returns(nested, site)]
            step, start, site = (
                np.concatenate(parts) for parts in zip((step, start, site), *cuts, strict=True)
            )
        elif len(self._model.loops) <= 1 and not steps.carried.any():
            return _close_pieces(step, start, site, steps.loop, steps.end)
        order = np.argsort(start, kind="stable")
        if len(self._model.loops) > 1:
            order = order[np.argsort(steps.loop[step[order]], kind="stable")]
        order = order[~steps.carried[step[order]]]
        step = step[order]
        return _close_pieces(step, start[order], site[order], steps.loop[step], steps.end[step])

    def _moves(self, rows: Indexes, nested: Indexes) -> tuple[Indexes, Times, Indexes]:
        """Where a step was seen to move on to another line. An eager step inside it is never cut into."""
        steps, samples = self._model.steps, self._samples
        step, start = samples.step[rows], samples.start[rows]
        if len(nested):
            nested = nested[np.argsort(steps.link[nested], kind="stable")]
            keys = group_time(steps.link[nested], steps.start[nested])
            inner = pick(nested, keys.searchsorted(group_time(step, start), "right") - 1)
            outside = (pick(steps.link, inner) != step) | (steps.end[inner] <= start)
            rows, step, start = rows[outside], step[outside], start[outside]
        return step, start, samples.site[rows]

    def _returns(self, nested: Indexes, first_site: Indexes) -> tuple[Indexes, Times, Indexes]:
        """Where a step carried on after an eager step inside it."""
        steps, samples = self._model.steps, self._samples
        outer, time = steps.link[nested], steps.end[nested]
        row = group_time(samples.step, samples.start).searchsorted(group_time(outer, time), "right") - 1
        return (
            outer,
            time,
            np.where(pick(samples.step, row) == outer, pick(samples.site, row), first_site[outer]),
        )

    def piece_after(self, loop: Indexes, time: Times) -> Indexes:
        """The first piece on each loop that ends after each time, or the one beyond that loop's last."""
        if len(self._model.loops) <= 1:
            return self.pieces.end.searchsorted(time, "right")
        return self._ends.searchsorted(group_time(loop, time), "right")

    def piece_from(self, loop: Indexes, time: Times) -> Indexes:
        """The same, for the first piece that starts at each time or later."""
        if len(self._model.loops) <= 1:
            return self.pieces.start.searchsorted(time)
        return self._starts.searchsorted(group_time(loop, time))

    @cached_property
    def _ends(self) -> np.ndarray:
        return group_time(self.pieces.loop, self.pieces.end)

    @cached_property
    def _starts(self) -> np.ndarray:
        return group_time(self.pieces.loop, self.pieces.start)

    def during(self, loop: Indexes, start: Times, end: Times) -> tuple[Indexes, Indexes, Times]:
        """Each overlap of a span with a piece: the span, the piece, and the seconds that they share."""
        span, piece = expand(self.piece_after(loop, start), self.piece_from(loop, end))
        shared = np.minimum(self.pieces.end[piece], end[span])
        shared -= np.maximum(self.pieces.start[piece], start[span])
        return span, piece, shared


def _is_library(site: Site) -> bool:
    return not site.is_asyncio and not site.is_probe


def _close_pieces(step: Indexes, start: Times, site: Indexes, loop: Indexes, step_end: Times) -> Table:
    """A piece lasts until its step ends or the loop's next piece starts."""
    end = np.maximum(step_end, start)
    np.minimum(end[:-1], start[1:], out=end[:-1], where=loop[:-1] == loop[1:])
    return Table({"step": step, "start": start, "end": end, "site": site, "loop": loop})


def _commonest(keys: Indexes, values: Indexes) -> tuple[Indexes, Indexes]:
    """The distinct keys in order, and the commonest value of each."""
    order = np.lexsort((values, keys))
    firsts = np.flatnonzero(run_starts(keys[order], values[order]))
    counts, rows = np.diff(firsts, append=len(order)), order[firsts]
    rows = rows[np.lexsort((-counts, keys[rows]))]
    rows = rows[run_starts(keys[rows])]
    return keys[rows], values[rows]

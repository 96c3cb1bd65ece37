"""All that a page knows of one run."""

from typing import Any

from aiowhy import rules
from aiowhy.analysis import summary
from aiowhy.analysis.holders import Holders
from aiowhy.analysis.slowness import Slowness
from aiowhy.model import NONE, Model
from aiowhy.model.kinds import End
from aiowhy.page.frames import EVENT_KINDS, Frames
from aiowhy.page.highlights import findings_to_json, slowest_to_json
from aiowhy.page.lanes import Lanes
from aiowhy.page.loop_state import Stays, holds_to_json, interruptions_to_json, timers_to_json
from aiowhy.page.packing import TICKS_PER_SECOND, Texts
from aiowhy.page.source import Source
from aiowhy.page.window import Scope, Window
from aiowhy.rules.focus import focus_of
from aiowhy.terminal.report import why_empty
from aiowhy.terminal.text import printable


def describe(model: Model, scope: Scope, difference: int = NONE) -> dict[str, Any]:
    """`difference` is the step to mark, for a run that is compared with another."""
    findings = rules.find(model, rules.load_settings())
    notable = [difference, *map(focus_of, findings)]
    window = Window(model, scope, next((step for step in notable if step != NONE), NONE))
    slowness = Slowness(model)
    frames = Frames(model, window)
    stays = Stays(model, window, frames, slowness.split)
    lanes = Lanes(model, frames, stays)
    texts, source, holders = Texts(), Source(model), Holders(model)
    tables = {
        "frames": frames.to_json(texts, lanes.of_frame),
        "events": frames.events_to_json(texts),
        "marks": frames.marks_to_json(),
        "lanes": lanes.to_json(texts, slowness.split),
        "stays": stays.to_json(texts, lanes.of_stay, holders),
        "interruptions": interruptions_to_json(model, frames, texts, lanes.of_frame),
        "holds": holds_to_json(model, frames, texts, holders),
        "timers": timers_to_json(model, frames, slowness.split, texts, lanes.of_step),
    }
    return {
        "headline": summary.headline(model),
        "lastStep": int(model.causes.id[window.shown].max(initial=0)),
        "keepsText": all(process.keeps_text for process in model.processes),
        "empty": "" if len(window.steps) else printable(f"Nothing was recorded: {why_empty(model)}."),
        "notices": list(map(printable, [*window.left_out(), *stays.left_out(), *model.missing])),
        "overview": window.overview(),
        "loops": [printable(model.loop_name(loop)) for loop in range(len(model.loops))],
        "difference": frames.of(difference),
        "findings": findings_to_json(model, findings, frames, source),
        "slowest": slowest_to_json(model, slowness, frames, lanes),
        "ticksPerSecond": TICKS_PER_SECOND,
        "eventKinds": EVENT_KINDS,
        "ends": [end.word for end in End],
        **source.to_json(),
        "tables": tables,
        "texts": texts.to_json(),
    }


def program_name(model: Model) -> str:
    """The user's file in which the first task is defined."""
    functions = model.tasks.function[model.sites.is_user[model.tasks.function]]
    return (
        printable(model.sites.short_file(model.sites[functions[0]].file)) if len(functions) else "a recording"
    )

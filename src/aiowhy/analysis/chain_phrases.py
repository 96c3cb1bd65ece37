"""A chain as sentences: `56 ms: 10 ms on its own timer at app.py:12, 45 ms behind thumbnail at app.py:8`."""

from collections import defaultdict

from aiowhy.analysis import words
from aiowhy.analysis.chain import Doing, Link, Part
from aiowhy.analysis.time_split import Wait
from aiowhy.model import Model
from aiowhy_probe import format

# Shares of a link's time that are too small to name, and how many are named at most.
_NOTABLE = 0.03
_MOST_CLAUSES = 5

WAITING_FOR = {
    Wait.UNKNOWN: "for something unknown",
    Wait.TIMER: "on a timer",
    Wait.LOCK: "for a lock or semaphore",
    Wait.QUEUE: "on a queue",
    Wait.EVENT: "for an event",
    Wait.TASK: "for tasks",
    Wait.SOCKET: "for a socket",
    Wait.THREAD: "for a thread",
    Wait.POOL: "for a free thread",
    Wait.PROCESS: "for a child process",
    Wait.FUTURE: "for a future",
    Wait.STOPPED_LOOP: "for its loop to be started",
}
_EVENTS = {format.EVENT: "for an event", format.CONDITION: "for a condition", format.BARRIER: "for a barrier"}


def code_at(model: Model, site: int) -> str:
    """As in "`thumbnail` at app.py:8"."""
    return f"`{model.sites[site].name}`{_at(model, site)}"


def _at(model: Model, site: int) -> str:
    return f" at {model.sites.location(site)}" if model.sites[site].line else ""


def who(model: Model, link: Link) -> str:
    if len(link.tasks) == 1:
        return model.tasks.label(next(iter(link.tasks)))
    return f"{len(link.tasks):,} {model.tasks.groups[0][link.group]} tasks"


def heading(model: Model, link: Link) -> str:
    """Who the link is, to the one above it."""
    if link.wait == Wait.POOL:
        return f"{who(model, link)}, using the thread pool"
    if link.wait != Wait.LOCK:
        return who(model, link)
    taken = f" taken{_at(model, link.taken_at)}" if link.taken_at else ""
    return f"{who(model, link)}, holding {_lock(link)}{taken}"


def _lock(link: Link) -> str:
    return "the semaphore" if link.is_semaphore else "the lock"


def notable_links(link: Link) -> list[Link]:
    below = sorted(link.links.values(), key=lambda each: -each.seconds)[:_MOST_CLAUSES]
    return [each for each in below if each.seconds >= _NOTABLE * link.seconds]


def sentence(model: Model, link: Link) -> str:
    """The link's time, in the order in which a task meets it: waiting, then delayed, then running."""
    clauses = [(part.doing, part.seconds, _clause(model, link, part)) for part in _parts(link)]
    clauses += [(Doing.WAITING, each.seconds, _waiting_for(model, each)) for each in link.links.values()]
    clauses.sort(key=lambda clause: -clause[1])
    named = [clause for clause in clauses[:_MOST_CLAUSES] if clause[1] >= _NOTABLE * link.seconds]
    phrases = [f"{words.duration(seconds)} {text}" for _, seconds, text in sorted(named, key=lambda c: c[0])]
    rest = link.seconds - sum(seconds for _, seconds, _ in named)
    if named and rest > 2 * _NOTABLE * link.seconds:
        phrases.append(f"{words.duration(rest)} in smaller parts")
    if not clauses and link.wait == Wait.LOCK:
        phrases.append("ended without releasing it")
    return ": ".join(filter(None, [words.duration(link.seconds), ", ".join(phrases)]))


def _parts(link: Link) -> list[Part]:
    """Parts too small to name alone may be worth naming together."""
    parts = []
    small: defaultdict[tuple[Doing, Wait], list[Part]] = defaultdict(list)
    for part in link.parts.values():
        if part.seconds >= _NOTABLE * link.seconds:
            parts.append(part)
        else:
            small[part.doing, part.wait].append(part)
    for (doing, wait), alike in small.items():
        parts.append(Part(doing, wait, -len(alike), sum(part.seconds for part in alike)))
    return parts


def _waiting_for(model: Model, link: Link) -> str:
    if link.wait == Wait.LOCK:
        return f"for {_lock(link)}{_at(model, link.site)}, held by {who(model, link)}"
    if link.wait == Wait.POOL:
        return f"for a free thread{_at(model, link.site)}, behind {who(model, link)}"
    return f"for {who(model, link)}{_at(model, link.site)}"


def _event_at(model: Model, site: int) -> str:
    """Conditions and barriers are counted as events, but a line that waits for one is told by its name."""
    states = model.steps.state[model.steps.site == site]
    kinds = [text for state, text in _EVENTS.items() if state in states]
    return kinds[0] if len(kinds) == 1 else WAITING_FOR[Wait.EVENT]


def _clause(model: Model, link: Link, part: Part) -> str:
    """A negative site counts the lines of a part that sums several."""
    several = f"{-part.site:,} other lines" if part.site < 0 else ""
    where = f" at {several}" if several else _at(model, part.site)
    if part.doing == Doing.RUNNING:
        return f"running{where}"
    if part.doing == Doing.WAITING:
        if part.wait == Wait.EVENT and part.site > 0:
            return _event_at(model, part.site) + where
        own = "on its own timer" if len(link.tasks) == 1 else "on their own timers"
        return (own if part.wait == Wait.TIMER else WAITING_FOR[part.wait]) + where
    code = several or (code_at(model, part.site) if part.site else "the loop's own work")
    if part.doing == Doing.UNPOLLED:
        return f"for a socket that went unchecked behind {code}"
    return f"behind {part.times:,} steps of {code}" if part.times > 1 and part.site else f"behind {code}"

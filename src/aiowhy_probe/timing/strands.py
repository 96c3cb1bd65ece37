"""Keys for places, which stay the same when other parts of the run change."""

from zlib import crc32

KEY_MASK = (1 << 31) - 1

# The attribute of a task or thread that holds its strand.
STRAND = "_aiowhy_strand"


class Strand:
    """One line of events: a task, a thread, a thread job or a socket. Its id follows from its lineage."""

    __slots__ = ("children", "counts", "id", "position")

    def __init__(self, number: int) -> None:
        self.id = number
        # The key of its latest step.
        self.position = number
        self.children = 0
        self.counts: dict[str, int] | None = None

    def child(self) -> "Strand":
        """The strand of the next task that this one creates."""
        self.children += 1
        # The hash of a tuple of small ints is the same in every process.
        return Strand(hash((self.id, self.children)) & KEY_MASK)

    def key(self, label: str) -> int:
        """The key of the next thing of this kind that happens on the strand."""
        if self.counts is None:
            self.counts = {}
        count = self.counts[label] = self.counts.get(label, 0) + 1
        return hash((self.id, crc32(label.encode(errors="replace")), count)) & KEY_MASK

    def branch(self, label: str) -> "Strand":
        return Strand(self.key(label))


# Stands for a pool's worker between jobs, where nothing is delayed: which worker gets a job is an accident.
BETWEEN_JOBS = Strand(-1)

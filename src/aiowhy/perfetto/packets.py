"""Writing Perfetto's TrackEvent packets."""

from collections.abc import Iterable, Mapping
from typing import Any

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TracePacket, TrackDescriptor, TrackEvent

from aiowhy.terminal.text import printable
from aiowhy.trace.own_files import FileKind

ROOT_TRACK = 1
_SEQUENCE = 1
# Packets are serialised in batches, as they take many times more memory before that.
_BATCH = 20_000

Arguments = Mapping[str, str | int | float]


def _opening() -> bytes:
    root = TrackDescriptor(uuid=ROOT_TRACK, name="aiowhy", child_ordering=TrackDescriptor.EXPLICIT)
    packet = TracePacket(
        track_descriptor=root,
        trusted_packet_sequence_id=_SEQUENCE,
        sequence_flags=TracePacket.SEQ_INCREMENTAL_STATE_CLEARED,
    )
    opening: bytes = Trace(packet=[packet]).SerializeToString(deterministic=True)
    return opening


EXPORT = FileKind("export", _opening())


class Packets:
    """Times are nanoseconds. Each text is written once, and later packets refer to it by number."""

    def __init__(self) -> None:
        self._written = [EXPORT.signature]
        self._trace = Trace()
        self._tracks = ROOT_TRACK
        self._numbers: dict[tuple[str, str], int] = {}

    def track(self, name: str, parent: int, is_counter: bool = False) -> int:
        """A new track, below its parent's earlier ones."""
        self._tracks += 1
        track = self._packet().track_descriptor
        track.uuid, track.parent_uuid, track.name = self._tracks, parent, printable(name)
        track.sibling_order_rank = self._tracks
        if is_counter:
            track.counter.SetInParent()
        else:
            track.child_ordering = TrackDescriptor.EXPLICIT
            track.sibling_merge_behavior = TrackDescriptor.SIBLING_MERGE_BEHAVIOR_NONE
        return self._tracks

    def begin(
        self, track: int, time: int, name: str, arguments: Arguments, flows: Iterable[int], ends_flow: int
    ) -> None:
        event = self._named(TrackEvent.TYPE_SLICE_BEGIN, track, time, name, arguments)
        event.flow_ids.extend(flows)
        if ends_flow:
            event.terminating_flow_ids.append(ends_flow)

    def end(self, track: int, time: int) -> None:
        self._event(TrackEvent.TYPE_SLICE_END, track, time)

    def instant(self, track: int, time: int, name: str, arguments: Arguments) -> None:
        self._named(TrackEvent.TYPE_INSTANT, track, time, name, arguments)

    def count(self, track: int, time: int, value: int) -> None:
        self._event(TrackEvent.TYPE_COUNTER, track, time).track_event.counter_value = value

    def to_bytes(self) -> bytes:
        return b"".join([*self._written, self._trace.SerializeToString()])

    def _packet(self) -> Any:
        if len(self._trace.packet) == _BATCH:
            self._written.append(self._trace.SerializeToString())
            self._trace = Trace()
        packet = self._trace.packet.add()
        packet.trusted_packet_sequence_id = _SEQUENCE
        return packet

    def _event(self, kind: int, track: int, time: int) -> Any:
        packet = self._packet()
        packet.timestamp = time
        event = packet.track_event
        event.type, event.track_uuid = kind, track
        return packet

    def _named(self, kind: int, track: int, time: int, name: str, arguments: Arguments) -> Any:
        packet = self._event(kind, track, time)
        packet.sequence_flags = TracePacket.SEQ_NEEDS_INCREMENTAL_STATE
        event = packet.track_event
        # Written out, so that a reader that skips interned data still has the names.
        event.name = printable(name)
        for key, value in arguments.items():
            argument = event.debug_annotations.add()
            argument.name_iid = self._number(packet, "debug_annotation_names", key)
            if isinstance(value, str):
                argument.string_value_iid = self._number(packet, "debug_annotation_string_values", value)
            elif isinstance(value, int):
                argument.int_value = value
            else:
                argument.double_value = value
        return event

    def _number(self, packet: Any, table: str, text: str) -> int:
        number = self._numbers.get((table, text))
        if number is None:
            number = self._numbers[table, text] = len(self._numbers) + 1
            safe = printable(text)
            fields = {"name": safe} if table == "debug_annotation_names" else {"str": safe.encode()}
            getattr(packet.interned_data, table).add(iid=number, **fields)
        return number

"""The export, read back with Perfetto's own schema."""

from collections import defaultdict
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TracePacket, TrackEvent

import aiowhy
from aiowhy.analysis.selection import select
from aiowhy.perfetto import export
from random_programs import programs
from support import EXAMPLES


def read(data):
    """The events by track name. It holds the trace to the rules of Perfetto's TrackEvent reference."""
    trace = Trace.FromString(data)
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == len(data)
    assert trace.packet[0].sequence_flags == TracePacket.SEQ_INCREMENTAL_STATE_CLEARED
    tracks, keys, values, open_slices = {}, {}, {}, {}
    events = defaultdict(list)
    for packet in trace.packet:
        assert packet.trusted_packet_sequence_id
        keys |= {each.iid: each.name for each in packet.interned_data.debug_annotation_names}
        values |= {
            each.iid: each.str.decode() for each in packet.interned_data.debug_annotation_string_values
        }
        if packet.HasField("track_descriptor"):
            track = packet.track_descriptor
            assert track.uuid not in tracks
            assert not track.parent_uuid or track.parent_uuid in tracks
            tracks[track.uuid] = track
            events.setdefault(track.name, [])
            continue
        event, track = packet.track_event, tracks[packet.track_event.track_uuid]
        assert track.HasField("counter") == (event.type == TrackEvent.TYPE_COUNTER)
        assert not event.debug_annotations or packet.sequence_flags == TracePacket.SEQ_NEEDS_INCREMENTAL_STATE
        if event.type == TrackEvent.TYPE_SLICE_END:
            assert open_slices.pop(track.uuid) <= packet.timestamp
            continue
        if event.type == TrackEvent.TYPE_SLICE_BEGIN:
            assert track.uuid not in open_slices
            open_slices[track.uuid] = packet.timestamp
        arguments = {
            keys[each.name_iid]: values.get(each.string_value_iid, each.int_value)
            for each in event.debug_annotations
        }
        events[track.name].append(SimpleNamespace(event=event, time=packet.timestamp, **arguments))
    assert not open_slices
    return dict(events)


def flows(tracks):
    """By step, the step from which its arrow comes."""
    slices = [each for track in tracks.values() for each in track if hasattr(each, "step")]
    starts = {flow: each for each in slices for flow in each.event.flow_ids}
    ends = {flow: each for each in slices for flow in each.event.terminating_flow_ids}
    assert starts.keys() == ends.keys()
    assert all(starts[flow].time <= ends[flow].time for flow in ends)
    return {each.step: starts[flow].step for flow, each in ends.items()}


def exported(project, *options):
    result = project.aiowhy("export", "-o", "run.pftrace", *options)
    assert result.returncode == 0, result.stderr
    return read((project.folder / "run.pftrace").read_bytes())


def test_tasks_steps_causes_and_the_ready_queue(project):
    project.record(EXAMPLES / "await_order.py")
    tracks = exported(project)
    assert [[each.step for each in tracks[name]] for name in ("main", "prepare #1", "prepare #2")] == [
        [1, 6],
        [2, 4],
        [3, 5],
    ]
    assert tracks["prepare #1"][1].because == "its 100 ms timer fired"
    assert tracks["prepare #1"][1].time - tracks["prepare #1"][0].time >= 99e6
    assert flows(tracks) == {2: 1, 3: 1, 4: 2, 5: 3, 6: 5}
    lengths = [each.event.counter_value for each in tracks["ready queue"]]
    assert (min(lengths), max(lengths), lengths[-1]) == (0, 2, 0)
    assert [each.event.name for each in tracks["output"]][:2] == ["both ordered", "tea started"]


def test_a_part_of_a_run_has_no_loose_arrows(project):
    project.record(EXAMPLES / "await_order.py")
    fourth = project.json("show")["steps"][3]
    tracks = exported(project, "--since", fourth["start_s"])
    assert flows(tracks) == {6: 5}
    assert tracks["output"][0].event.name == "tea ready"


def test_loops_callbacks_findings_and_odd_names(project):
    project.record("""
        import asyncio, threading

        async def fail():
            raise ValueError("नमस्ते")

        async def main():
            asyncio.create_task(fail(), name="odd \\udc80 🍵")
            asyncio.get_running_loop().call_soon(print, "called")
            thread = threading.Thread(target=asyncio.run, args=[asyncio.sleep(0)], name="side")
            thread.start()
            thread.join()
            await asyncio.sleep(0)

        asyncio.run(main())
    """)
    tracks = exported(project)
    assert {"MainThread", "side"} <= tracks.keys()
    assert "नमस्ते" in tracks[r"odd \udc80 🍵"][0].then
    assert "callback print" in [each.event.name for each in tracks["callbacks"]]
    assert "lost-exception" in [each.event.name for each in tracks["findings"]]


def test_without_the_extra_it_says_what_to_install(project):
    code = "import sys; sys.modules['perfetto'] = None; from aiowhy.cli import main; main()"
    result = project.python("-c", code, "export", "-o", "run.pftrace")
    assert result.returncode == 2
    assert "aiowhy[perfetto]" in result.stderr


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.usefixtures("without_asyncios_log")
@settings(max_examples=30)
@given(programs())
def test_every_step_and_cause_of_a_random_program_is_there(source):
    with aiowhy.record() as recording:
        exec(compile(source, "program.py", "exec"), {"__name__": "__main__"})
    tracks = read(export(recording.model, *select(recording.model), []))
    assert sum(hasattr(each, "step") for track in tracks.values() for each in track) == len(recording.steps)
    assert flows(tracks) == {
        step["id"]: step["cause"]["step"] for step in recording.steps if step["cause"]["step"]
    }
    assert all(each.event.counter_value >= 0 for each in tracks["ready queue"])

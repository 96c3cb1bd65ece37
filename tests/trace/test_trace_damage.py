"""The reader, on files that are cut, altered or made up."""

import json
import tracemalloc
import zlib
from functools import cache
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from aiowhy.api import Recording
from aiowhy.errors import AiowhyError
from aiowhy.model import Model
from aiowhy.rules import find
from aiowhy.trace.index import find_entries
from aiowhy.trace.reader import parse_trace
from aiowhy_probe import format, framing, journal
from aiowhy_probe.segments import pack_segment

from .make_sample import record_sample


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("damage") / "whole"
    record_sample(path)
    return Bytes(path.read_bytes())


class Bytes(bytes):
    def __repr__(self):
        return "the whole trace"


@cache
def entries_of(data):
    return find_entries(data, 0, len(data))


def explained(data):
    """Open it as far as any command does."""
    recording = Recording(bytes(data))
    json.dumps(recording.to_json(), allow_nan=False)
    str(recording)
    return recording.model, find(recording.model)


def segments_read(model):
    return sum(record.segments for record in model.trace.records)


def test_a_trace_cut_at_any_byte_opens_with_all_that_is_whole(whole):
    ends = [entry.end for entry in entries_of(whole) if entry.writer != framing.SUPERVISOR]
    for size in range(1, len(whole)):
        trace = parse_trace(whole[:size], "cut")
        assert sum(record.segments for record in trace.records) == sum(end <= size for end in ends)
        assert trace.cut_bytes == len(whole) - size or not trace.header.intact


def test_a_cut_trace_says_so_and_raises_no_finding(whole):
    assert explained(whole)[0].complete
    for size in [*range(1, framing.FILE_HEADER_SIZE + 2, 5), *(each.end - 1 for each in entries_of(whole))]:
        model, findings = explained(whole[:size])
        assert "cut" in model.missing[0]
        assert findings == []


def test_each_damaged_segment_takes_only_itself(whole):
    count = segments_read(explained(whole)[0])
    for entry in entries_of(whole):
        altered = bytearray(whole)
        altered[entry.end - 1] ^= 1
        model, findings = explained(altered)
        assert f"{entry.end - entry.offset:,} bytes of the file are damaged" in model.missing[0]
        assert segments_read(model) == count - (entry.writer != framing.SUPERVISOR)
        assert findings == []


def test_bytes_gone_from_a_segment_do_not_hide_the_next(whole):
    first, second, *_ = entries_of(whole)
    shortened = whole[: first.end - (second.end - second.offset)] + whole[first.end :]
    assert first.body_size >= second.end - second.offset
    assert segments_read(explained(shortened)[0]) == segments_read(explained(whole)[0]) - 1


@settings(max_examples=250)
@given(st.data())
def test_altered_bytes_are_noticed_and_the_rest_is_read(whole, data):
    start = data.draw(st.integers(framing.FILE_START.size, len(whole) - 1))
    end = min(start + data.draw(st.integers(0, 300)), len(whole))
    filling = data.draw(st.binary(max_size=40) | st.just(bytes(end - start)) | st.just(framing.SEGMENT_MAGIC))
    altered = whole[:start] + filling + whole[end:]
    assume(not altered.startswith(whole))
    model, _ = explained(altered)
    assert not model.complete
    recorded = [each for each in entries_of(whole) if each.writer != framing.SUPERVISOR]
    assert segments_read(model) >= sum(each.end <= start or each.offset >= end for each in recorded)


@given(st.binary(min_size=framing.FILE_START.size, max_size=framing.FILE_START.size), st.integers(0, 11))
def test_an_altered_start_is_refused_or_read_in_full(whole, noise, offset):
    try:
        model, _ = explained(whole[:offset] + noise[offset:] + whole[len(noise) :])
    except AiowhyError:
        assert offset < 10
    else:
        assert segments_read(model) == len(entries_of(whole)) - 1


def forged(text, planes=b"", rows=0, padding=0, sequence=0, **claims):
    """A segment with good checksums round any contents."""
    body = zlib.compress(text + planes, 9, -zlib.MAX_WBITS) + bytes(padding)
    sizes = {"rows": rows, "text_size": len(text), "body": len(body), **claims}
    fields = framing.SEGMENT.pack(7, sequence, 1.0, 0, *sizes.values(), zlib.crc32(body))
    return framing.SEGMENT_MAGIC + framing.sealed(fields) + body


def contents(**parts):
    return json.dumps({"notes": [], "blocks": [], "values": {}, **parts}).encode()


ABSURD = {
    "a huge body": lambda: forged(contents(), body=2**32 - 1),
    "huge text": lambda: forged(b" " * 50_000_000),
    "text longer than it says": lambda: forged(b" " * 50_000_000, text_size=100),
    "a huge block": lambda: forged(contents(blocks=[["steps", 2**60, 64]]), rows=1),
    "huge rows": lambda: forged(contents(blocks=[["steps", 1, 2**40]]), rows=1),
    "endless constant rows": lambda: forged(
        contents(blocks=[["steps", 4096, 64]] * 100_000), bytes(128 * 100_000), 4096 * 100_000, 100_000
    ),
    "more rows than it says": lambda: forged(
        contents(blocks=[["steps", 4096, 64]] * 50), bytes(6400), 1, 500
    ),
    "deep nesting": lambda: forged(b"[" * 200_000, padding=10_000),
    "headers inside headers": lambda: forged(contents(), body=300_000) * 5000,
    "nothing but magic": lambda: framing.SEGMENT_MAGIC * 50_000,
}


@pytest.mark.parametrize("claim", ABSURD)
def test_absurd_claims_take_little_memory(claim):
    data = framing.whole_file([ABSURD[claim]()])
    tracemalloc.start()
    try:
        model = Model(parse_trace(data, "absurd"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5_000_000
    assert (len(model.steps), model.complete) == (0, False)


def test_a_header_that_claims_an_absurd_file(whole):
    model, _ = explained(framing.file_header(2**64 - 1, 2**64 - 1) + whole[framing.FILE_HEADER_SIZE :])
    assert "cut" in model.missing[0]
    assert len(model.processes) == 2


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)


def places_in(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


@settings(max_examples=300)
@given(st.data())
def test_any_json_under_a_good_checksum_opens(whole, data):
    entry = data.draw(st.sampled_from(entries_of(whole)))
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    inflated = inflater.decompress(whole[entry.end - entry.body_size : entry.end])
    described = json.loads(inflated[: entry.text_size])
    places = list(places_in(described))
    container, key = places[data.draw(st.integers(0, len(places) - 1))]
    container[key] = data.draw(JSON)
    text = json.dumps(described).encode()
    body = zlib.compress(text + inflated[entry.text_size :], 1, -zlib.MAX_WBITS) + inflater.unused_data
    fields = framing.SEGMENT.pack(*entry[1:6], len(text), len(body), zlib.crc32(body))
    segments = [
        framing.SEGMENT_MAGIC + framing.sealed(fields) + body
        if each == entry
        else whole[each.offset : each.end]
        for each in entries_of(whole)
    ]
    assert segments_read(explained(framing.whole_file(segments))[0]) >= len(segments) - 2


def test_unknown_additions_are_passed_over():
    width = journal.tables["loops"].width
    row = journal.tables["loops"].pack(1.5, 3, 0)
    text = contents(notes=[{"kind": "new"}], blocks=[["novel", 1, 4], ["loops", 1, width + 8]], later=1)
    trace = parse_trace(framing.whole_file([forged(text, b"four" + row + b"a column", rows=2)]), "newer")
    assert trace.damaged_bytes == 0
    assert trace.records[0].column("loops", "loop").tolist() == [3]


@given(
    st.sampled_from(sorted(format.TABLES.keys() - format.TABLES_WITH_VALUES)),
    st.lists(st.sampled_from([1, 31, 32, 33, 1023, 1024, 4096, 4097, 9000]), min_size=1, max_size=4),
    st.sampled_from([0.5, 3.0, 1e3, 1e6, 1.8e9]),
    st.sampled_from([1, 2, 100, 2**31]),
    st.sampled_from([0, 1 << 20]),
)
def test_rows_come_back_as_they_were_written(table, counts, now, spread, open_rows):
    random = np.random.default_rng(sum(counts))
    rows = np.zeros(sum(counts), [(name, "<" + code) for name, code in format.columns(table)])
    assert rows.itemsize == journal.tables[table].width
    for name, code in format.columns(table):
        drawn = random.integers(0, spread, len(rows))
        rows[name] = now * (1 - drawn / spread / 2) if code == "d" else drawn
    parts = np.split(rows, np.cumsum(counts)[:-1])
    segments = [
        pack_segment(7, at, now, 0, [], {table: (part.tobytes(), [])}) for at, part in enumerate(parts)
    ]
    with mock.patch("aiowhy.trace.rows._MOST_OPEN_ROWS", open_rows):
        (record,) = parse_trace(framing.whole_file(segments), "written").records
    for name, code in format.columns(table):
        assert np.abs(record.column(table, name) - rows[name]).max() <= (2**-22 if code == "d" else 0)

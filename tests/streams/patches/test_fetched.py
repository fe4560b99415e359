import pytest
from aiokafka.consumer.fetcher import READ_COMMITTED
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from crc32c import crc32c
from faust.types import TP

from unskew.streams.patches import fetched
from unskew.streams.patches.fetched import FetchedBatches, WholeBatches, records_in

CODECS = range(5)


def written(base, records, codec=0):
    """By another client's encoder. Each record is an offset in the batch, a key and a value."""
    builder = DefaultRecordBatchBuilder(2, codec, 0, -1, -1, -1, 1 << 24)
    for offset, key, value in records:
        builder.append(offset, 1_750_000_000_000 + 99_999 * offset, key, value, [("trace", b"x" * offset)])
    return base.to_bytes(8) + bytes(builder.build())[8:]


def read(data, start=0):
    answer, batches = FetchedBatches(data), []
    while answer.has_next():
        batches.append(answer.next_batch())
    records = records_in((batches, start))
    return list(zip(records.offsets.tolist(), records.keys, records.values, strict=True))


@pytest.mark.parametrize("codec", CODECS)
def test_records_are_read_whole_with_headers_nulls_and_the_gaps_of_compaction(codec):
    records = [(0, None, b"a"), (1, b"", None), (70, b"k" * 64, b""), (9000, b"k", b"v" * 20_000)]
    expected = [(base + offset, key, value) for base in (5, 1 << 40) for offset, key, value in records]
    assert read(written(5, records, codec) + written(1 << 40, records, codec)) == expected


def test_a_fetch_may_begin_and_end_inside_a_batch():
    batch = [(offset, None, b"%d" % offset) for offset in range(3)]
    for cut in 1, 11, 12, 61, -1:
        assert read(written(10, batch) + written(13, batch)[:cut], start=11) == [(11, None, b"1"), (12, None, b"2")]


def test_several_partitions_are_read_at_once_each_from_its_own_start():
    def batches(base):
        return [FetchedBatches(written(base, [(offset, None, b"%d" % base) for offset in range(3)])).next_batch()]

    records = records_in((batches(50), 52), ([], 0), (batches(7), 8))
    assert list(zip(records.fetch_of, records.offsets, records.values, strict=True)) == [
        (0, 52, b"50"),
        (2, 8, b"7"),
        (2, 9, b"7"),
    ]


def test_a_damaged_batch_is_refused():
    with pytest.raises(CorruptRecordException, match="offset 7"):
        read(written(7, [(0, None, b"abc")]).replace(b"abc", b"abd"))


@pytest.mark.covers("WholeBatches.__init__ sets source")
def test_the_refusal_of_a_damaged_batch_names_its_partition(monkeypatch):
    monkeypatch.setattr(WholeBatches, "topics", {"plays"})
    data = written(7, [(0, None, b"abc")]).replace(b"abc", b"abd")
    with pytest.raises(CorruptRecordException, match="plays partition 3"):
        list(WholeBatches(TP("plays", 3), FetchedBatches(data), [], 0, None, None, True, READ_COMMITTED))


def test_a_fetch_stops_once_it_has_expanded_too_far(monkeypatch):
    monkeypatch.setattr(fetched, "EXPANDED_BYTES", 150_000)
    data = b"".join(written(base, [(0, None, bytes(100_000))], codec=4) for base in range(9))
    assert [offset for offset, _, _ in read(data)] == [0, 1]


@pytest.mark.covers("WholeBatches._contains_abort_marker")
@pytest.mark.parametrize("whole", [True, False])
def test_a_marker_that_compaction_has_emptied_is_read_past(whole, monkeypatch):
    monkeypatch.setattr(WholeBatches, "topics", {"table"} if whole else set())
    marker = bytearray(written(0, []))
    marker[22] |= fetched.CONTROL
    marker[17:21] = crc32c(marker[21:]).to_bytes(4)
    data = bytes(marker) + written(1, [(0, b"k", b"v")])
    records = WholeBatches(TP("table", 0), FetchedBatches(data), [], 0, None, None, True, READ_COMMITTED)
    assert [(record.offset, record.key) for record in records] == [(1, b"k")]

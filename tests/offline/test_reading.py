import gzip
from datetime import UTC, datetime

import orjson
import polars as pl
import pytest

from unskew.agents.route.stage import read
from unskew.columns.fields import payload_of
from unskew.offline.formats import lines
from unskew.offline.formats.finding import event_files
from unskew.offline.formats.reading import input_batches
from unskew.offline.sending import records_by_time
from unskew.schemas.errors import UnskewError
from unskew.schemas.settings import Settings

NOW = 1_700_000_000_000
CLEAN = f"user_id,item_id,rating,timestamp\n007,a,4.5,{NOW}\n8,é,2,{NOW + 1000}\n"
EVENTS = [
    {"user_id": "007", "item_id": "a", "rating": 4.5, "timestamp": NOW},
    {"user_id": "8", "item_id": "é", "rating": 2, "timestamp": NOW + 1000},
]
LINES = "".join(orjson.dumps(event).decode() + "\n" for event in EVENTS)


def contents(folder, name=None, data=None):
    if name:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    events, dead = [], []
    for inputs in input_batches(event_files(folder, Settings()), Settings()):
        for kind, frame in read(inputs, Settings(), 2e9).items():
            for row in frame.to_dicts():
                if kind == "dead":
                    dead.append(orjson.loads(row["letter"]))
                else:
                    events.append(orjson.loads(payload_of(kind, row)))
    return events, dead


SAVED = {
    "clean": ("ratings.csv", CLEAN),
    "windows": ("Ratings.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
    "semicolons": ("ratings.csv", "sep=;\n" + CLEAN.replace(",", ";").replace("4.5", "4,5")),
    "ids as floats": ("ratings.csv", CLEAN.replace("\n8,", "\n8.0,")),
    "tabs": ("ratings.tsv", CLEAN.replace(",", "\t")),
    "titles": ("ratings.csv", "Ratings, exported\n\n" + CLEAN.replace("user_id,item_id", "User ID , itemId")),
    "blank rows": ("ratings.csv", CLEAN.replace("\n", "\n\n,,,\n")),
    "joined files": ("ratings.csv", CLEAN.replace("\n8", "\nuser_id,item_id,rating,timestamp\n8")),
    "no zone": ("ratings.csv", CLEAN.replace(str(NOW), "2023-11-14 22:13:20")),
    "a zone": ("ratings.csv", CLEAN.replace(str(NOW), "2023-11-14T23:13:20+01:00")),
    "gzipped csv": ("ratings.csv.gz", gzip.compress(CLEAN.encode())),
    "gzipped lines": ("ratings.gz", gzip.compress(LINES.encode())),
    "windows lines": ("ratings.jsonl", "\ufeff" + LINES.replace("\n", "\r\n \r\n")),
    "no last newline": ("ratings/part-0.jsonl", LINES.strip()),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, saved):
    assert contents(tmp_path, *SAVED[saved]) == (EVENTS, [])


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("packed", [False, True])
def test_parquet(tmp_path, zone, packed):
    frame = pl.DataFrame(EVENTS).with_columns(pl.from_epoch("timestamp", "ms"), event_id=pl.Series([1.0, None]))
    if zone:
        frame = frame.with_columns(pl.col("timestamp").dt.replace_time_zone("UTC").dt.convert_time_zone(zone))
    frame.write_parquet(path := tmp_path / "ratings.parquet")
    if packed:
        path.rename(tmp_path / "ratings.parquet.gz").write_bytes(
            gzip.compress((tmp_path / "ratings.parquet.gz").read_bytes())
        )
    assert contents(tmp_path) == ([EVENTS[0] | {"event_id": "1"}, EVENTS[1]], [])


@pytest.mark.parametrize("cell", ['"[""a"", ""b""]"', "\"['a', 'b']\"", "a|b", '"a, b"'])
def test_an_array_in_a_cell(tmp_path, cell):
    text = f'impression_id,timestamp,user_id,item_ids,shuffled,first_slot\nl,{NOW},u,{cell},"[[1, 2]]",1.0'
    (event,), _ = contents(tmp_path, "impressions.csv", text)
    assert (event["item_ids"], event["shuffled"]) == (["a", "b"], [[1, 2]])


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("ratings.csv", CLEAN.encode("utf-16"), "UTF-16"),
        ("ratings.csv", CLEAN.encode("cp1252"), "expected UTF-8"),
        ("ratings.csv", CLEAN.replace("item_id", "movie"), "no column 'item_id'"),
        ("ratings.csv", CLEAN.replace("rating", "User Id"), "both the columns"),
        ("ratings.csv", CLEAN.replace(str(NOW), "1.7E+12"), "line 2: a spreadsheet has rounded it"),
        ("ratings.csv", CLEAN.replace("é", '"é'), "line 3 has a quote"),
        ("ratings.jsonl", orjson.dumps(EVENTS), "one event on each line"),
        ("ratings.jsonl.gz", gzip.compress(LINES.encode(), mtime=0)[:-9], "ended before"),
        ("ratings.parquet", "not parquet", "cannot read"),
        ("plays.csv", "user_id,item_id,timestamp\nu,i,45323.5", "a date as a number"),
        ("plays.csv", f"user_id;item_id;timestamp;played_ms\nu;i;{NOW};78.727", "thousands"),
        ("stars.csv", CLEAN, "no event file"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, name, data, message):
    with pytest.raises(UnskewError, match=message):
        contents(tmp_path, name, data)


def test_a_bad_row_is_a_dead_letter_with_its_line(tmp_path):
    rows = [f'1,"two\nlines",3,{NOW}', f"1,a,b,3,{NOW}", f"1,a,good,{NOW}", f"1,a,3,{NOW // 1000}", "NULL,a,3"]
    events, dead = contents(tmp_path, "ratings.csv", CLEAN + "\n".join(rows))
    assert len(events) == 3
    causes = [(6, "bad_value"), (7, "wrong_type"), (8, "bad_timestamp"), (9, "missing_field")]
    assert [(letter["line"], letter["cause"]) for letter in dead] == causes


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_lines_keep_their_numbers_across_chunks(tmp_path, monkeypatch, ending):
    for size in range(3, 80, 4):
        monkeypatch.setattr(lines, "CHUNK_BYTES", size)
        events, dead = contents(tmp_path, "ratings.jsonl", (LINES + "\nbad\n").replace("\n", ending))
        assert (events, [letter["line"] for letter in dead]) == (EVENTS, [4])


def test_records_for_kafka_come_in_time_order_with_their_keys(tmp_path):
    (tmp_path / "ratings.csv").write_text(CLEAN)
    play = {"timestamp": datetime.fromtimestamp(NOW / 1000 + 0.5, UTC), "user_id": 9, "item_id": "a"}
    (tmp_path / "plays.jsonl").write_bytes(orjson.dumps(play) + b"\nbad")
    records = pl.concat(records_by_time(tmp_path, Settings(), size=2))
    assert records["key"].to_list() == [None, "007", "9", "8"]
    assert (records["payload"][0], orjson.loads(records["payload"][1])) == (b"bad", EVENTS[0])

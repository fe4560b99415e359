import json
from contextlib import closing
from itertools import islice

import pytest
from kafka import KafkaConsumer
from typer.testing import CliRunner

from unskew.cli.main import app
from unskew.schemas.errors import UnskewError

SMALL = ["simulate", "--lists", "50", "--ratings", "20", "--playlist-plays", "0"]


def run(*arguments):
    return CliRunner().invoke(app, [*SMALL, *map(str, arguments)], catch_exceptions=False)


def test_options_reach_the_scenario(tmp_path):
    options = "--unbiased --halo 0.5 --slots 3 --curves home=1,0.4,0.6 --curves a=b=1,1,1 --ranker-noise 0.2,1"
    result = run("--out", tmp_path, *options.split(), "--ranker-scores", "--shuffle", "randpair", "--countries", "")
    assert result.output.startswith("50 impressions")
    truth = json.loads((tmp_path / "truth.json").read_text())
    assert truth["curves"] == {"home": [1, 0.4, 0.6], "a=b": [1, 1, 1]}
    expected = {"halo": 0.5, "anchoring": 0, "ranker_noise": [0.2, 1], "shuffle": "randpair", "countries": []}
    assert expected.items() <= truth["scenario"].items()
    first = json.loads((tmp_path / "impressions.jsonl").read_text().splitlines()[0])
    assert len(first["ranker_scores"]) == 3
    assert "user_country" not in first


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [("--curves", "1,2", "expected SURFACE="), ("--ranker-noise", "x", "is 'x'"), ("--bots", "2", "from 0 to 1")],
)
def test_a_bad_option_is_named(tmp_path, option, value, message):
    with pytest.raises(UnskewError, match=message):
        run("--out", tmp_path, option, value)


def test_the_loop_takes_its_own_options(tmp_path):
    run("--out", tmp_path, *["--loop", "--rounds", "2", "--arms", "raw,debiased", "--users", "20", "--items", "30"])
    assert len((tmp_path / "closed-loop.csv").read_text().splitlines()) == 1 + 2 * 2
    with pytest.raises(UnskewError, match="--flagged-share needs --loop"):
        run("--out", tmp_path, "--flagged-share", 0.1)
    with pytest.raises(UnskewError, match="--loop needs --out"):
        run("--loop")


def test_it_replaces_a_simulation_but_never_real_logs(tmp_path):
    run("--out", tmp_path)
    assert run("--out", tmp_path, "--seed", 1).exit_code == 0
    (tmp_path / "truth.json").unlink()
    before = (tmp_path / "plays.jsonl").read_bytes()
    with pytest.raises(UnskewError, match="which no simulation wrote"):
        run("--out", tmp_path)
    assert (tmp_path / "plays.jsonl").read_bytes() == before


def test_without_a_folder_it_streams_the_same_events_to_kafka(broker, tmp_path, monkeypatch):
    monkeypatch.setenv("UNSKEW_BROKERS", broker.address)
    monkeypatch.setenv("UNSKEW_NAME", "simulated")
    run("--out", tmp_path)
    written = [(path.stem, line) for path in tmp_path.glob("*.jsonl") for line in path.read_text().splitlines()]
    assert run().output.endswith(f"sent to {broker.address}\n")
    topics = {f"simulated.{kind}" for kind, _ in written}
    consumer = KafkaConsumer(
        *topics, bootstrap_servers=broker.address, auto_offset_reset="earliest", consumer_timeout_ms=20_000
    )
    with closing(consumer):
        sent = [
            (record.topic.removeprefix("simulated."), record.value.decode().strip())
            for record in islice(consumer, len(written))
        ]
    assert sorted(sent) == sorted(written)

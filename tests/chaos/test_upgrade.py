"""The released worker is killed mid-stream, and today's goes on from what it left in Kafka and on disk."""

import pickle
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest
from cluster import Service
from traffic import START, traffic

from unskew.columns.storage.store import MemoryStore
from unskew.evaluation.simulator import Scenario, simulate
from unskew.offline.pipeline import Pipeline
from unskew.offline.replay import blocks_of, trainer_after
from unskew.schemas.settings import Settings

RELEASED = "e2cd53d"  # format 1
LEARNING_NOTHING_MORE = """
import time
from unskew.agents.learn import Learn

def receive(self, blocks, receive=Learn.receive):
    if sum(counts.get("lists", 0) for counts in self.learned.values()) > 4000:
        time.sleep(1000)
    receive(self, blocks)

Learn.receive = receive
"""
SAVING_WHAT_IT_LEARNS = """
import pickle
from pathlib import Path
from unskew.schemas.settings import Settings
from unskew.streams.pipeline import Pipeline
from unskew.streams.replay import blocks_of

pipeline = Pipeline(Settings())
for _ in pipeline.batches(blocks_of(Path("."), Settings())):
    pipeline.teach()
Path("learn.pickle").write_bytes(pickle.dumps(pipeline.learn.save()))
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(
        ["git", "archive", RELEASED], cwd=Path(__file__).parents[2], capture_output=True, check=True
    )
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return f"import sys; sys.path.insert(0, {str(folder / 'src')!r})"


@pytest.mark.slow
@pytest.mark.parametrize("disk", ["state", "empty"])
def test_open_lists_and_blocks_in_flight_come_through_whole(broker, tmp_path, released, disk):
    sent, live = (
        traffic(30_000, users=3000),
        traffic(500, start=int(time.time() * 1000), every_ms=1, delay_ms=1, prefix="n"),
    )
    first = [pair for pair in sent.events if pair[1]["timestamp"] < START + 20_000_000]
    with Service(broker.address, tmp_path, join_window_s=600) as service:
        old = service.ready(prelude=released + LEARNING_NOTHING_MORE)
        service.send(pair for pair in live.events if pair[0] == "impressions")
        service.send(first)
        service.until(lambda: service.counts.get("lists", 0) > 4000)
        time.sleep(3)
        old.kill()
        before = service.status
        assert before["tables"]["open_lists"] + before["tables"]["fresh_lists"] > 500
        assert (
            before["counts"]["lists"]
            < sum(label["kind"] == "impression" for label in service.values("labels"))
            < 20_000
        )
        generation = service.latest("scores").get("model", {}).get("generation")

        service.send(
            [*first[-1000:], *sent.events[len(first) :], *(pair for pair in live.events if pair[0] != "impressions")]
        )
        service.close_lists()
        service.start(data_dir=tmp_path / disk)
        sent.events += live.events
        sent.clicks |= live.clicks
        service.audit(sent)
        service.until(lambda: service.status["waiting_plays"] == 0)
        assert [service.counts[name] for name in ("repeated", "late", "unmatched", "organic")] == [1000, 0, 0, 0]
        assert generation in (None, service.latest("scores")["model"]["generation"])


@pytest.mark.slow
def test_every_estimator_goes_on_from_the_evidence_that_the_release_had(tmp_path, released):
    logging = {"ranker_scores": True, "ranker_noise": (0.5, 1), "context_share": 0.2, "summary_share": 0.2}
    effects = {"conformity": 0.2, "homophily": 0.5, "summary_pairs": 5000}
    frames = simulate(Scenario(seed=1, lists=60_000, shuffled_share=0.2, **logging, **effects)).frames
    is_early = pl.col("timestamp").fill_null(0) < frames["impressions"]["timestamp"].median()
    for kind, frame in frames.items():
        frame.filter(is_early).write_ndjson(tmp_path / f"{kind}.jsonl")
    subprocess.run([sys.executable, "-c", released + SAVING_WHAT_IT_LEARNS], cwd=tmp_path, check=True)

    (table := MemoryStore()).write(pickle.loads((tmp_path / "learn.pickle").read_bytes()))
    pipeline = Pipeline(Settings(), (MemoryStore(), table))
    for _ in pipeline.batches(blocks_of({kind: frame.filter(~is_early) for kind, frame in frames.items()}, Settings())):
        pipeline.train()
    upgraded, fresh = (
        {bias.key: bias for bias in one.biases} for one in (pipeline.trainer, trainer_after(frames, Settings()))
    )
    assert {key: bias.applied for key, bias in upgraded.items()} == {key: bias.applied for key, bias in fresh.items()}
    for key in "position/default", "anchoring/all", "conformity/all", "duration/all":
        assert upgraded[key].estimate == pytest.approx(fresh[key].estimate, abs=0.04)

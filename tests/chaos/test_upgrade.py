"""The released worker is killed mid-stream, and today's goes on from what it left in Kafka and on disk."""

import subprocess
import time
from pathlib import Path

import pytest
from cluster import Service
from traffic import START, traffic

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

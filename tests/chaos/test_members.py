"""Workers that join, leave and freeze."""

import signal

import numpy as np
import polars as pl
import pytest
from cluster import Service

from unskew.offline.replay import trainer_after

SLOWER_THAN_A_SESSION = """
import asyncio
from unskew.agents.worker.supervisor import Supervisor

async def slowly(self, take_over=Supervisor.take_over):
    await asyncio.sleep(9)
    await take_over(self)

Supervisor.take_over = slowly
"""


def test_joining_leaving_and_freezing_changes_neither_labels_nor_estimates(broker, tmp_path, under_load):
    with Service(broker.address, tmp_path, join_window_s=300) as service:
        with under_load(service) as sent:
            first = service.ready()
            service.labelling()
            second, third = service.ready(), service.ready()
            service.labelling()

            first.signal(signal.SIGSTOP)
            rebalances = second.said('"ready"')
            service.until(lambda: second.said('"ready"') > rebalances)
            service.labelling()
            rebalances = first.said('"ready"')
            first.signal(signal.SIGCONT)
            service.until(lambda: first.said('"ready"') > rebalances)
            service.labelling()

            assert third.stop() == 0
            service.labelling()
        assert [first.stop(), second.stop()] == [0, 0]
        curve, scores = service.latest("biases")["position/default"], service.latest("scores")

    alone = trainer_after(
        {kind: pl.DataFrame(sent.of(kind)) for kind in ("impressions", "plays", "ratings")}, service.settings
    )
    (expected,) = (bias for bias in alone.biases if bias.key == "position/default")
    np.testing.assert_allclose(curve["estimate"], expected.estimate, atol=0.01)

    def quality(records):  # the traffic clicks an item more, the higher its number
        return np.corrcoef([(int(record["item_id"][1:]), record["appeal"]) for record in records], rowvar=False)[0, 1]

    several = quality(record for key, record in scores.items() if key.startswith("item:"))
    assert several > max(0.7, quality(alone.item_records(alone.items.live()).to_dicts()) - 0.03)


@pytest.mark.slow
def test_many_partitions_move_to_a_slow_worker_in_one_rebalance(broker, tmp_path, under_load):
    with Service(broker.address, tmp_path, partitions=16, join_window_s=300) as service, under_load(service):
        first = service.ready()
        second = service.ready(prelude=SLOWER_THAN_A_SESSION)
        service.labelling()
        assert [first.said('"ready"'), second.said('"ready"')] == [2, 1]
        assert first.said("starting again") + second.said("starting again") == 0
        service.until(lambda: len(list(tmp_path.glob("state/worker-0/tables/*/*"))) <= 9)

"""Conversions on real Kafka."""

import orjson
from cluster import Service
from stages import T
from traffic import traffic

DAY_MS = 86_400_000


def test_purchases_days_later_get_their_clicks_propensity_once_through_kills_and_a_lost_disk(broker, tmp_path):
    sent = traffic(6000, users=6000)
    clicks = {play["event_id"]: play for play in sent.of("plays")}
    purchases = [
        play
        | {"event_id": f"buy {name}", "action": "buy", "value": number, "timestamp": play["timestamp"] + 3 * DAY_MS}
        for number, (name, play) in enumerate(clicks.items())
    ]
    erased = purchases[0]["user_id"]
    conversions = orjson.dumps({"buy": {"window_days": 7}}).decode()
    with Service(broker.address, tmp_path, partitions=2, conversions=conversions) as service:
        worker = service.start()
        service.send(sent.events)
        service.close_lists()
        service.audit(sent)
        service.send([("erasures", {"user_id": erased, "timestamp": T + DAY_MS})])
        service.send(("plays", purchase) for purchase in purchases[:2000])
        service.close_lists()
        service.until(lambda: service.counts["conversions"] > 0)
        service.send(("plays", purchase) for purchase in purchases[1000:])
        worker.kill()

        service.start(data_dir=tmp_path / "empty")
        service.close_lists()
        service.until(lambda: service.counts["conversions"] == len(purchases))
        labels = service.values("labels")
    lists = {label["impression_id"]: label for label in labels if label["kind"] == "impression"}
    found = sorted((label for label in labels if label["kind"] == "conversion"), key=lambda label: label["raw"])
    assert [label["event_id"] for label in found] == [purchase["event_id"] for purchase in purchases]
    for label, purchase in zip(found, purchases, strict=True):
        shown = lists[purchase["impression_id"]]
        slot = shown["item_ids"].index(purchase["item_id"])
        credit = (shown["impression_id"], slot + 1, shown["propensity"][slot])
        assert (label["impression_id"], label["slot"], label["propensity"]) == (
            (None, None, 1) if label["user_id"] == erased else credit
        )
    assert min(label["propensity"] for label in found) < 0.5

"""The two ways to rebuild that docs/operations.md gives."""

import time

from cluster import Service
from kafka.admin import ConfigResource
from stages import rated, shown
from traffic import traffic

from unskew.schemas.events import EVENTS
from unskew.streams.clients import admin_client
from unskew.streams.topics import describe

DERIVED = ("events", "lessons", "parameters", "correct-table", "learn-table", "scores", "biases", "labels")


def test_a_service_is_rebuilt_from_its_inputs_beside_itself_and_in_place(broker, tmp_path):
    sent = traffic(600)
    (tmp_path / "beside").mkdir()
    with Service(broker.address, tmp_path) as old:
        inputs = {f"topics_{kind}": old.settings.topic(kind) for kind in EVENTS}
        fast = {"timestamp": int(time.time() * 1000) + 300_000, "user_id": "gone"}  # from a phone five minutes ahead
        old.send([*sent.events, ("items", {"item_id": "i1"})])
        old.send([("impressions", shown("theirs") | fast), ("ratings", rated("i1", 5) | fast)])
        old.send([("erasures", fast | {"timestamp": int(time.time() * 1000)})])
        with old.producer() as producer:
            producer.send(old.settings.topic("items"), None, b"i1").get()
        old.close_lists()
        worker = old.start()
        with Service(broker.address, tmp_path / "beside", **inputs) as beside:
            beside.start()
            beside.close_lists()
            old.audit(sent)
            beside.audit(sent)
        generation = old.latest("scores")["model"]["generation"]
        assert worker.stop() == 0

    with Service(broker.address, tmp_path, name=old.settings.name) as new, admin_client(new.settings) as admin:
        derived = list(map(new.settings.topic, DERIVED))
        admin.delete_topics(derived)
        new.until(lambda: not describe(admin, derived))
        new.ready()
        new.close_lists()
        new.audit(sent)
        assert new.latest("scores")["model"]["generation"] > generation
        assert "user:gone" not in new.latest("scores") and new.latest("scores")["item:i1"]["delisted"]
        for role, setting in ("items", "delete.retention.ms"), ("erasures", "retention.ms"):
            described = admin.describe_configs([ConfigResource("TOPIC", topic := new.settings.topic(role), [setting])])
            assert int(described["topic"][topic][setting]["value"]) >= 400 * 86_400_000

"""The two ways to rebuild that docs/operations.md gives."""

from cluster import Service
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
        worker = old.start()
        old.send(sent.events)
        old.close_lists()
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

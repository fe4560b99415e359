"""An override that its library no longer calls would fail silently."""

import inspect

import psutil
import pytest
import rocksdict
from cluster import Service
from stages import rated

from unskew.streams.patches import app, consumer, fetched, tables
from unskew.streams.rocks import options

OVERRIDES = {
    fetched.WholeBatches: ["__init__", "_consumer_record", "_contains_abort_marker"],
    consumer.Thread: ["_create_worker_consumer", "_fetch_records", "on_partitions_revoked", "on_partitions_assigned"],
    consumer.Consumer: ["_new_consumer_thread", "_getmany", "perform_seek", "on_buffer_full", "verify_event_path"],
    tables.OwnedStore: ["_open_for_partition"],
    tables.OwnedTable: ["_new_store"],
    tables.OwnedTables: ["on_rebalance", "on_actives_ready"],
    app.App: ["_new_transport"],
}


@pytest.mark.parametrize(("ours", "name"), [(ours, name) for ours, names in OVERRIDES.items() for name in names])
def test_each_override_still_overrides_something(ours, name):
    theirs = getattr(ours.__mro__[1], name)
    assert inspect.iscoroutinefunction(vars(ours)[name]) == inspect.iscoroutinefunction(theirs)


def test_a_worker_listens_on_loopback_only_and_mends_a_damaged_store(broker, tmp_path):
    with Service(broker.address, tmp_path) as service:
        worker = service.ready()
        sockets = psutil.Process(worker.process.pid).net_connections()
        assert [one.laddr.ip for one in sockets if one.status == "LISTEN"] == ["127.0.0.1"]
        service.send([("ratings", rated("a", 4))])
        service.until(lambda: service.interactions == {"a": 1})
        assert worker.stop() == 0

        for path in tmp_path.glob("state/worker-0/tables/*/*"):
            db = rocksdict.Rdict(str(path), options())
            db.delete_range(b"rows/", b"rows0")
            db.close()
        service.send([("ratings", rated("a", 4)), ("ratings", rated("a", 5, 2))])
        worker = service.start()
        service.until(lambda: service.interactions == {"a": 2})
        assert worker.said("BadRestore") == 1
        assert len(service.values("labels")) == 2

import psutil
import rocksdict
from cluster import Service
from stages import rated

from unskew.streams.rocks import options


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

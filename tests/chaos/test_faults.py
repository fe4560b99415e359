"""A broker that goes away or refuses a write, and a disk that fills up."""

import resource
import time

import pytest
from cluster import Service
from kafka.admin import ConfigResource


def test_a_worker_rides_out_a_broker_crash(own_broker, tmp_path, under_load):
    broker = own_broker()
    with Service(broker.address, tmp_path, join_window_s=300) as service, under_load(service):
        service.ready()
        service.labelling()
        broker.kill()
        time.sleep(2)
        broker.start()
        service.labelling()


@pytest.mark.slow
def test_a_refused_write_commits_nothing_and_is_tried_again(broker, tmp_path, under_load):
    with Service(broker.address, tmp_path, join_window_s=300) as service, under_load(service):

        def limit(role, size):
            service.admin.alter_configs(
                [ConfigResource("TOPIC", service.settings.topic(role), {"max.message.bytes": str(size)})]
            )

        worker = service.ready()
        service.labelling()
        for role in "labels", "correct-table", "events":
            restarts = worker.said("starting again")
            limit(role, 2000)
            service.until(lambda restarts=restarts: worker.said("starting again") > restarts)
            limit(role, 1_048_588)
            service.labelling()


def test_a_full_disk_stops_the_worker_and_loses_nothing(broker, tmp_path, under_load):
    with Service(broker.address, tmp_path, join_window_s=300) as service, under_load(service):
        worker = service.ready()
        service.labelling()
        resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))  # room for its log alone
        assert worker.process.wait(200) == 70  # when RocksDB next flushes
        assert worker.said("File too large")
        service.ready()

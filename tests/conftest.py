import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from local_kafka import Broker

# Tests wait for compaction, and for the abort of a killed worker's transaction.
QUICK = {"log.cleaner.backoff.ms": 200, "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500}


def pytest_collection_modifyitems(items):
    for item in items:
        if {"broker", "own_broker"} & set(item.fixturenames):
            item.add_marker("kafka")


@pytest.fixture(autouse=True)
def no_estimator_fails_unnoticed(caplog):
    """One that raises is only switched off. A test that expects that clears the log."""
    yield
    assert [record.exc_info[1] for record in caplog.get_records("call") if hasattr(record, "estimator")] == []


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """The broker that all tests share, at `.address`. Each test names its own topics."""
    with Broker(tmp_path_factory.mktemp("kafka"), QUICK) as running:
        yield running


@pytest.fixture
def own_broker(tmp_path_factory):
    """Starts a broker that the test may `stop()`, `kill()` and `start()` again, or give a secure listener."""
    with ExitStack() as brokers:
        yield lambda properties={}, secure=None: brokers.enter_context(
            Broker(tmp_path_factory.mktemp("kafka"), QUICK | properties, secure=secure)
        )


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("PUBLIC_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("PUBLIC_DATA names no folder of public data sets: see docs/development.md")
    return Path(folder).resolve()

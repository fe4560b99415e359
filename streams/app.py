"""The Faust app's settings, where its defaults are unsafe or slow."""

import socket
from pathlib import Path

import faust

from unskew.schemas.settings import Settings
from unskew.streams.internals import App, Owner


def new_app(settings: Settings, folder: Path, owner: Owner) -> App:
    options, credentials = settings.security.client_options(), None
    if settings.security.sasl_mechanism:
        security = settings.security
        credentials = faust.SASLCredentials(
            username=security.username,
            password=security.password,
            mechanism=security.sasl_mechanism,
            ssl_context=options["ssl_context"],
        )
    return App(
        settings.name,
        owner,
        broker=[f"kafka://{address}" for address in settings.broker_list],
        broker_credentials=credentials or options["ssl_context"],
        broker_client_id=f"{socket.gethostname()}-{folder.name}",
        broker_session_timeout=7,  # how long the partitions of a dead worker stand still
        broker_heartbeat_interval=1,
        broker_rebalance_timeout=60,
        broker_request_timeout=65,
        broker_commit_interval=3600,  # the stages commit for themselves
        consumer_max_fetch_size=2 << 20,
        datadir=folder / "faust",
        store="rocksdb://",
        stream_buffer_maxsize=16,
        stream_recovery_delay=0,
        table_standby_replicas=0,  # a standby can skip records
        topic_allow_declare=False,
        topic_disable_leader=True,
        value_serializer="raw",
        web_enabled=False,  # it would show every table to anyone
    )

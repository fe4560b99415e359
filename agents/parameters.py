"""Follows what `learn` announces. Every worker needs all of it, so this reader belongs to no group."""

import aiokafka
import orjson

from unskew.agents.batch_sizes import LearnedCounts
from unskew.agents.health import Health
from unskew.estimators.estimator import Parameters
from unskew.schemas.settings import Settings

LATEST = 20  # each announcement repeats both keys, so the last few records are all that matter


class Follower:
    def __init__(self, settings: Settings, health: Health) -> None:
        self.parameters: dict[str, Parameters] = {}
        self.learned: LearnedCounts = {}
        self._health = health
        self._tp = aiokafka.TopicPartition(settings.topic("parameters"), 0)
        self._consumer = aiokafka.AIOKafkaConsumer(**settings.client_options(), fetch_max_wait_ms=5000)

    async def catch_up(self) -> None:
        await self._consumer.start()
        self._consumer.assign([self._tp])
        start = (await self._consumer.beginning_offsets([self._tp]))[self._tp]
        end = (await self._consumer.end_offsets([self._tp]))[self._tp]
        self._consumer.seek(self._tp, max(start, end - LATEST))
        while await self._consumer.position(self._tp) < end:
            await self._read()

    async def follow(self) -> None:
        while True:
            await self._read()

    async def _read(self) -> None:
        records = await self._consumer.getmany(timeout_ms=10_000)
        latest = {record.key: record.value for record in records.get(self._tp, [])}
        if b"parameters" in latest:
            announced = orjson.loads(latest[b"parameters"])
            self.parameters, self.learned = announced["estimators"], announced["learned"]
        if b"status" in latest:
            self._health.status = orjson.loads(latest[b"status"])

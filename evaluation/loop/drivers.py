"""What learns from each round and orders the catalogue for the next: the product itself, or River's BiasedMF."""

from typing import Protocol

import msgspec
import numpy as np
import polars as pl

from unskew.agents.learn.stage import LearnStage
from unskew.columns.blocks import Block
from unskew.columns.storage.store import MemoryStore
from unskew.evaluation.loop.design import Arm
from unskew.evaluation.simulator.lists import Lists
from unskew.evaluation.simulator.world import Array, World
from unskew.offline.replay import training_batches
from unskew.schemas.settings import Settings
from unskew.schemas.settings.corrections import Corrections
from unskew.serving.reader import Reader
from unskew.serving.scores.store import ScoreStore


class Driver(Protocol):
    def learn(self, lists: Lists, clicks: Array, events: dict[str, pl.DataFrame]) -> None: ...

    def order(self, user: int) -> Array:
        """Item numbers, best first. An item that must not be shown is left out."""


class Product:
    """Events pass through the real stages, and lists come from the published records, through the reader."""

    def __init__(self, world: World, arm: Arm, settings: Settings) -> None:
        if arm.scores == "raw":  # on Unskew's own lists, `raw_score` would share factors that learn from corrections
            off = msgspec.convert({name: {"mode": "off"} for name in Corrections.__struct_fields__}, Corrections)
            settings = msgspec.structs.replace(settings, corrections=off)
        self._arm, self._settings = arm, settings
        self._users, self._items = world.user_ids.to_list(), world.item_ids.to_list()
        self._numbers = {item_id: number for number, item_id in enumerate(self._items)}
        self._stage, self._store = LearnStage(MemoryStore(), settings), ScoreStore()
        self._reader = Reader(self._store)
        self._learn_from({"items": world.catalogue()})

    def learn(self, lists: Lists, clicks: Array, events: dict[str, pl.DataFrame]) -> None:
        self._learn_from(events)

    def order(self, user: int) -> Array:
        if not self._arm.policies:
            return np.argsort(-self._reader.score(self._users[user], self._items), kind="stable")
        ranking = self._reader.rank(self._users[user], self._items, policies=self._arm.policies)
        return np.array([self._numbers[item.item_id] for item in ranking.items])

    def _learn_from(self, events: dict[str, pl.DataFrame]) -> None:
        for frames in training_batches({kind: frame for kind, frame in events.items() if frame.height}, self._settings):
            self._stage.receive([Block(kind, frame) for kind, frame in frames.items()])
        trainer = self._stage.trainer
        for records in self._stage.scores(trainer.items.live(), trainer.users.live()):
            self._store.apply(zip(records.keys, bytes(records.lines).splitlines(), strict=True))


class BiasedMF:
    """Learns each slot's raw click. The defaults had the least regret of the settings in the closed-loop benchmark."""

    def __init__(self, world: World, bias_rate: float = 0.002, factor_rate: float = 0.02, spread: float = 0.05) -> None:
        from river import optim, reco

        self._model = reco.BiasedMF(
            n_factors=8,
            bias_optimizer=optim.SGD(bias_rate),
            latent_optimizer=optim.SGD(factor_rate),
            latent_initializer=optim.initializers.Normal(0, spread, seed=world.scenario.seed),
        )
        self._items = range(world.scenario.items)
        self._gather()

    def learn(self, lists: Lists, clicks: Array, events: dict[str, pl.DataFrame]) -> None:
        for user, items, clicked in zip(lists.user.tolist(), lists.items.tolist(), clicks.tolist(), strict=True):
            for item, click in zip(items, clicked, strict=True):
                self._model.learn_one(user, item, float(click))
        self._gather()

    def order(self, user: int) -> Array:
        """The order that `predict_one` gives, without a call for each item."""
        return np.argsort(-(self._biases + self._factors @ self._model.u_latents[user]), kind="stable")

    def _gather(self) -> None:
        self._biases = np.array([self._model.i_biases[item] for item in self._items])
        self._factors = np.array([self._model.i_latents[item] for item in self._items])

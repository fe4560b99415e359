"""Builds small services by hand, and reads what the model makes of them."""

import msgspec
import numpy as np
import polars as pl

from unskew.agents.learn.trainer import Trainer
from unskew.columns.keys import keys_of
from unskew.columns.records import encode
from unskew.columns.state import State
from unskew.columns.training_batch import TrainingBatch
from unskew.offline.replay import trainer_after
from unskew.schemas.scores import ItemRecord, ModelRecord, UserRecord
from unskew.schemas.settings import Settings

START_MS = 1_700_000_000_000
UNCORRECTED = {name: {"mode": "off"} for name in Settings().corrections.__struct_fields__}


def settings(**sections):
    return msgspec.convert(sections, Settings)


def model_of(frames, **sections):
    return trainer_after(frames, settings(**sections))


def events(users, items, **columns):
    """One a minute, by numbered users, of numbered items."""
    ids = {"user_id": [f"u{user}" for user in users], "item_id": [f"i{item}" for item in items]}
    return pl.DataFrame(ids | {"timestamp": START_MS + 60_000 * np.arange(len(users))} | columns)


def scores(trainer, users, items):
    return trainer.predict(keys_of(pl.Series(users, dtype=str)), keys_of(pl.Series(items, dtype=str)))


def grid(trainer, truth):
    """Each score as a matrix of the simulated users by the simulated items."""
    users, items = truth.world.user_ids.to_numpy(), truth.world.item_ids.to_numpy()
    flat = scores(trainer, np.repeat(users, len(items)), np.tile(items, len(users)))
    return {name: values.reshape(len(users), -1) for name, values in flat.items()}


def published(trainer):
    """The model record, and the item and the user records by id, as a reader decodes them."""
    items = msgspec.json.decode(trainer.item_records(trainer.items.live()).write_json(), type=list[ItemRecord])
    users = msgspec.json.decode(trainer.user_records(trainer.users.live()).write_json(), type=list[UserRecord])
    model = msgspec.json.decode(encode(trainer.model_record()), type=ModelRecord)
    return model, {item.item_id: item for item in items}, {user.user_id: user for user in users}


def trained(batches, trainer=None, **sections):
    trainer = trainer or Trainer(State(), settings(**sections))
    for frames in batches:
        if "items" in frames:
            trainer.catalogue(frames["items"])
        trainer.learn(TrainingBatch.of(frames))
        trainer.refresh()
    return trainer

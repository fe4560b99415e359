"""What every registered estimator must satisfy.

A new bias is planted with the simulator's dial of the same name, at 0.3. If its estimate is not then 0.3, give it a
line in PLANTED.
"""

import functools
import itertools
from typing import NamedTuple

import msgspec
import numpy as np
import orjson
import polars as pl
import pytest
from simulated import only

from unskew.agents.learn.trainer import Trainer
from unskew.columns.state import State
from unskew.columns.storage.saved_state import SavedState
from unskew.columns.storage.store import MemoryStore
from unskew.columns.training_batch import TrainingBatch
from unskew.estimators.estimator import Estimate, Estimator
from unskew.estimators.registry import ESTIMATORS, apply_corrections
from unskew.offline.replay import training_batches
from unskew.schemas.settings import Settings


class Planted(NamedTuple):
    key: str
    dial: dict
    expected: object  # None where the estimate has a unit of its own, and so is only known to be above `absent`
    absent: object = 0
    tolerance: float = 0.04


STEPS = np.array([np.log(71 / 21), 0.6, 0.6, 0.7, 1])
WEIGHTS = (0.4, 0.8, -0.3, -0.2, 0.3)
BIASES = (*Settings().corrections.__struct_fields__, *Settings().effects.__struct_fields__)
PLANTED = {name: Planted(f"{name}/all", {name: 0.3}, 0.3) for name in BIASES} | {
    "position": Planted("position/default", {"position": 1}, 1 / np.arange(1, 7), absent=1, tolerance=0.07),
    "self_selection": Planted("self_selection/all", {"self_selection": 1}, None),
    "duration": Planted("duration/all", {"duration": 1}, 1),
    "own_playlist": Planted("own_playlist/all", {"own_playlist": 0.4}, 0.15),
    "summaries": Planted("summaries/all", {"summary_weights": WEIGHTS}, WEIGHTS / STEPS, tolerance=0.2),
    "homophily": Planted("homophily/all", {"homophily": 0.7}, None, absent=1),
    "contrast": Planted("contrast/all", {"contrast": 0.6}, 0.6, tolerance=0.2),
    "halo": Planted("halo/all", {"halo": 0.3}, 0.3, tolerance=0.12),
    "declinism": Planted("declinism/valence", {"declinism": 2}, None),
}
UNESTIMATED = {"clickbait": {"clickbait": 0.1}, "bots": {"bots": 0.01}}  # no bias record may stand in for these
NO_DIAL = {"popularity", "missing_plays", "profiles"}
CORRECTIONS = Settings().corrections.__struct_fields__
SERVICE = {
    "users": 600,
    "items": 200,
    "slots": 6,
    "shuffled_share": 0.6,
    "activity_skew": 0.5,
    "shown_mean": True,
    "lists": 16_000,
    "ratings": 16_000,
    "playlist_plays": 8000,
    "summary_pairs": 2400,
}
every_estimator = pytest.mark.parametrize("name", [*(kind.name for kind in ESTIMATORS), "model"])
every_dial = pytest.mark.parametrize("name", PLANTED)
every_cause = pytest.mark.parametrize("name", [*PLANTED, *UNESTIMATED])


def service(*planted, **changes):
    return only(**SERVICE | {dial: value for name in planted for dial, value in PLANTED[name].dial.items()} | changes)


def learn_from(trainer, batches):
    for frames in batches:
        if "items" in frames:
            trainer.catalogue(frames["items"])
        if (batch := TrainingBatch.of(frames)).all_events():
            trainer.learn(batch)
        trainer.refresh()
    return trainer


def fresh(settings=None):
    return Trainer(State(), settings or Settings())


def output(trainer, name):
    """Everything that one estimator shows to the world."""
    estimator = next(estimator for estimator in trainer.estimators if estimator.name == name)
    items, users = (rows.live()[np.argsort(rows.keys[rows.live()])] for rows in (trainer.items, trainer.users))
    estimate = estimator.estimate()
    return {
        "biases": {bias.key: msgspec.structs.asdict(bias) for bias in estimate.biases},
        "parameters": estimate.parameters,
        "items": {field.name: field.to_list() for field in estimator.item_fields(items)},
        "users": {field.name: field.to_list() for field in estimator.user_fields(users)},
        "model": estimator.model_fields(),
    }


def numbers(value):
    if isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from numbers(part)
    elif isinstance(value, int | float):
        yield value


def assert_sound(trainer, name):
    shown = output(trainer, name)
    assert np.isfinite(list(numbers(shown))).all()
    assert len(orjson.dumps(shown["parameters"])) < 250_000
    for bias in orjson.loads(msgspec.json.encode(shown["biases"])).values():
        if bias["status"] == "unidentified":
            assert bias["advice"]
            assert not bias["applied"]
        else:
            low, estimate, high = (np.array(bias[field], float) for field in ("low", "estimate", "high"))
            assert np.isfinite(low + estimate + high).any()
            assert not np.any((estimate < low) | (high < estimate))


def test_every_estimator_is_planted_or_has_no_dial():
    assert {kind.name for kind in ESTIMATORS} == PLANTED.keys() | NO_DIAL


@every_estimator
def test_cold_start_claims_nothing(name):
    trainer = fresh()
    assert_sound(trainer, name)
    assert name not in trainer.parameters
    statuses = {bias["status"] for bias in output(trainer, name)["biases"].values()}
    assert statuses == {"unidentified"} or (not statuses and name not in PLANTED)


def with_columns(logs, **columns):
    """Overwrites each of these columns in the kinds of event that have it."""
    return {
        kind: frame.with_columns(**{name: value for name, value in columns.items() if name in frame.columns})
        for kind, frame in logs.frames.items()
    }


def alternately(one, other):
    return pl.when(pl.int_range(pl.len()) % 2 == 0).then(one).otherwise(other)


def small(**changes):
    sizes = {"lists": 600, "ratings": 600, "playlist_plays": 600, "summary_pairs": 300}
    return service(*PLANTED, **sizes | changes)


DEGENERATE = {
    "one event of each kind": lambda: {kind: frame.head(1) for kind, frame in small().frames.items()},
    "one user": lambda: small(users=1).frames,
    "two items in lists of one": lambda: small(items=2, slots=1).frames,
    "no clicks": lambda: {"impressions": small().impressions},
    "no catalogue and no lists": lambda: {"plays": small().plays, "ratings": small().ratings},
    "every slot clicked": lambda: small(position=0, trust=1, slots=1, summary_share=1).frames,
    "nothing varies": lambda: with_columns(small(), timestamp=1_700_000_000_000, rating=3, played_ms=0, duration_ms=0),
    "nothing seen": lambda: small().frames | {"impressions": small().impressions.with_columns(seen_slots=0)},
    "empty values": lambda: with_columns(
        small(),
        shuffled=pl.lit([[]], pl.List(pl.List(pl.Int64))),
        summaries=pl.col("summaries").list.eval(pl.when(pl.element().is_null()).then(pl.element())),
        user_country=pl.lit(""),
        attributes=pl.struct(valence=pl.lit(None, pl.Float64)),
    ),
    "the largest values allowed": lambda: with_columns(
        small(ranker_scores=True),
        rating=alternately(1e6, -1e6),
        played_ms=alternately(1e12, 0),
        duration_ms=alternately(1, 1e12),
        ranker_scores=pl.col("ranker_scores").list.eval(pl.element().sign() * 1e30),
        summaries=pl.col("summaries").list.eval(pl.element().struct.with_fields(mean=(pl.field("mean") - 4) * 3e6)),
        attributes=pl.struct(valence=alternately(1e30, -1e30)),
    ),
}


@functools.cache
def after_degenerate(case):
    batches = list(training_batches(DEGENERATE[case](), Settings()))
    return learn_from(fresh(), batches), batches


@every_estimator
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_input_gives_finite_output(name, case):
    trainer, batches = after_degenerate(case)
    assert_sound(trainer, name)
    if name in trainer.parameters:
        for batch in map(TrainingBatch.of, batches):
            apply_corrections(batch, {name: trainer.parameters[name]})
            for events in filter(None, (batch.lists, batch.plays, batch.ratings)):
                assert np.isfinite(events.weight).all()
                assert np.isfinite(events.label[~np.isnan(events.raw)]).all()


@pytest.fixture(scope="module")
def batches():
    """A service with every bias at once."""
    return list(training_batches(service(*PLANTED, ranker_scores=True, context_share=0.1).frames, Settings()))


@pytest.fixture(scope="module")
def whole(batches):
    return learn_from(fresh(), batches)


@pytest.fixture(scope="module")
def recut(batches):
    """Each batch is cut in three at random times."""
    random, pieces = np.random.default_rng(0), []
    for frames in batches:
        shares = [0, *np.sort(random.random(2)), 1]
        for start, end in itertools.pairwise(shares):
            cut = {kind: frame[round(start * len(frame)) : round(end * len(frame))] for kind, frame in frames.items()}
            pieces.append({kind: frame for kind, frame in cut.items() if frame.height})
    return learn_from(fresh(), pieces)


@every_estimator
def test_how_batches_are_cut_changes_little(name, whole, recut):
    """Labels and trust follow the estimates of the moment, so the bar is a share of the interval, and not equality."""
    one, other = output(whole, name), output(recut, name)
    assert one["biases"].keys() == other["biases"].keys()
    for key, bias in one["biases"].items():
        again = other["biases"][key]
        assert (again["status"], again["applied"]) == (bias["status"], bias["applied"]), key
        if bias["status"] != "unidentified":
            margin = np.subtract(bias["high"], bias["low"]) / 2
            assert (np.abs(np.subtract(again["estimate"], bias["estimate"])) <= margin / 2 + 1e-9).all(), key
    assert (one["items"].keys(), one["users"].keys()) == (other["items"].keys(), other["users"].keys())
    for field in one["items"].keys() & {"score", "raw_score", "popularity", "summary_utility"}:
        assert np.corrcoef(one["items"][field], other["items"][field])[0, 1] > 0.99, field


@pytest.fixture(scope="module")
def restored(batches):
    """Stopped, saved and loaded after every third batch."""
    table = MemoryStore()
    for start in range(0, len(batches), 3):
        storage = SavedState(table)
        learn_from(Trainer(storage.state, Settings()), batches[start : start + 3])
        table.write(storage.save())
    return Trainer(SavedState(table).state, Settings())


@every_estimator
def test_saving_and_restoring_changes_nothing(name, whole, restored):
    assert_sound(whole, name)
    one, other = output(whole, name), output(restored, name)
    assert (other["biases"], other["parameters"]) == (one["biases"], one["parameters"])
    # Restored rows lie in another order, so a sum over them can round the other way in the last published digit.
    assert list(numbers(other)) == pytest.approx(list(numbers(one)), abs=1.5e-4)


@pytest.fixture(scope="module")
def sizes():
    """Bytes by name, after each of many waves in which every user, item, surface, context and country is new."""
    settings = msgspec.convert({"memory": {"users": 500, "items": 500, "pairs": 2000}}, Settings)
    trainer, sizes = fresh(settings), []
    for wave in range(12):
        logs = small(seed=wave, end_ms=1_700_000_000_000 + wave * 7 * 86_400_000, context_share=0.3, ranker_scores=True)
        new = {name: pl.col(name) + f"-{wave}" for name in ("user_id", "item_id", "playlist_owner_id")}
        new |= {name: pl.col(name).list.eval(pl.element() + f"-{wave}") for name in ("item_ids", "tags", "categories")}
        many = pl.format("{}-{}", pl.lit(wave), pl.int_range(pl.len()) % 100)
        new |= dict.fromkeys(("surface", "ranker", "country", "user_country"), many)
        for frames in training_batches(with_columns(logs, **new, context=pl.col("context") + many), settings):
            learn_from(trainer, [frames])
            trainer.state.advance(trainer.state.now + 1)
        state = trainer.state
        held = {name: array.nbytes for name, array in state.arrays.items()}
        held |= {
            name: len(orjson.dumps(note, option=orjson.OPT_SERIALIZE_NUMPY))
            for name, note in state.notes.values.items()
        }
        for table, rows in state.tables.items():
            assert rows.limit < 1 << 31, f"the {table} table has no limit"
            # What a table may come to hold, so that one that is still filling up is no leak.
            held |= {f"{table}.{name}": rows.limit * column[:1].nbytes for name, column in rows.columns.items()}
        sizes.append(held)
    return sizes


@every_estimator
def test_memory_stops_growing(name, sizes):
    """What bears no estimator's name, such as the list of countries, counts as the model's."""
    others = [kind.name for kind in ESTIMATORS]

    def owned(held):
        owner = {key: next((other for other in others if other in key), "model") for key in held}
        return sum(size for key, size in held.items() if owner[key] == name)

    assert owned(sizes[-1]) <= 1.1 * max(map(owned, sizes[:6]))  # a leak would have doubled


@functools.cache
def alone(name=None):
    """What all the estimators together make of a service with one bias: their records, and its events corrected."""
    logs = service(name) if name in PLANTED else service(**UNESTIMATED.get(name, {}))
    batches = list(training_batches(logs.frames, Settings()))
    trainer = learn_from(fresh(), batches)
    kinds = ("plays", "ratings")
    batch = TrainingBatch.of(
        {kind: pl.concat([b[kind] for b in batches if kind in b], how="diagonal") for kind in kinds}
    )
    apply_corrections(batch, trainer.parameters)
    return {bias.key: bias for bias in trainer.biases}, batch, logs.truth


def standard_errors_from(bias, value):
    return np.max(np.abs(np.subtract(bias.estimate, value)) / (np.subtract(bias.high, bias.low) / 4 + 1e-9))


@every_dial
def test_a_planted_effect_is_found(name):
    planted = PLANTED[name]
    bias = alone(name)[0][planted.key]
    assert standard_errors_from(bias, planted.absent) > 4
    assert bias.applied == (name in CORRECTIONS)
    if planted.expected is not None:
        assert bias.estimate == pytest.approx(planted.expected, abs=planted.tolerance)
    else:
        assert np.sign(bias.estimate - planted.absent) == (-1 if name == "declinism" else 1)


@every_dial
def test_none_is_found_where_none_was_planted(name):
    bias = alone()[0][PLANTED[name].key]
    assert bias.status != "unidentified"
    assert standard_errors_from(bias, PLANTED[name].absent) < 3


@every_cause
def test_one_cause_is_claimed_by_one_estimator(name):
    """Four standard errors, since there are over a hundred comparisons."""
    biases = alone(name)[0]
    others = {other: planted for other, planted in PLANTED.items() if other != name}
    assert not [other for other, it in others.items() if standard_errors_from(biases[it.key], it.absent) > 4]
    # A play's label is always a quantile, and a measured curve is applied even when it is flat.
    assert {bias.bias for bias in biases.values() if bias.applied} <= {name, "duration", "position"}


@every_cause
def test_ratings_are_corrected_once(name):
    _, batch, truth = alone(name)
    ratings = batch.ratings
    honest = ratings.frame.join(truth.ratings, on="event_id", maintain_order="left")["honest"].to_numpy()
    before, after = (np.sqrt(np.mean((values - honest) ** 2)) for values in (ratings.raw, ratings.label))
    assert after <= before / 2


@every_cause
def test_plays_are_corrected_once(name):
    """Removing a cause twice would leave it in the labels with the opposite sign."""
    _, batch, truth = alone(name)
    plays = batch.plays.frame.with_columns(label=batch.plays.label).filter(pl.col("playlist_id").is_not_null())
    own, label = pl.col("own_playlist"), pl.col("label")
    lifts = plays.group_by("user_id", "item_id").agg(lift=label.filter(own).mean() - label.filter(~own).mean())
    assert lifts["lift"].mean() == pytest.approx(0, abs=0.025)
    true = truth.of("satisfaction", truth.numbers(plays["user_id"]), truth.numbers(plays["item_id"]))
    # With 200 items, chance alone gives 0.1 or so.
    assert np.corrcoef(plays["label"] - true, plays["duration_ms"].log())[0, 1] == pytest.approx(0, abs=0.25)


@pytest.fixture(scope="module")
def plain_batches():
    return list(training_batches(service(lists=4000, ratings=6000, playlist_plays=6000, users=3000).frames, Settings()))


@pytest.mark.parametrize("field", ["label", "weight"])
@pytest.mark.parametrize(("kind", "signal"), [("lists", "appeal"), ("plays", "satisfaction"), ("ratings", "rating")])
def test_a_correction_reaches_the_scores_though_the_model_does_not_know_it(
    plain_batches, monkeypatch, kind, signal, field
):
    """For half of the items it lowers the labels, or takes the weight off the high ones."""

    class Unheard(Estimator):
        name = "unheard"

        def estimate(self):
            return Estimate(parameters={})

        @staticmethod
        def correct(batch, parameters):
            if (events := getattr(batch, kind)) is not None:
                usual = np.nanmean(events.label)
                getattr(events, field)[(events.item % 2 == 0) & (events.label > usual)] *= 0.05
                events.corrections["unheard"] = True

    def even_over_odd():
        trainer = learn_from(fresh(), plain_batches)
        items = trainer.items.keys[trainer.items.live()]
        found = trainer.predict(0 * items, items)[signal]
        return (found[items % 2 == 0].mean() - found[items % 2 == 1].mean()) / found.std()

    before = even_over_odd()
    for module in "unskew.estimators.registry", "unskew.agents.learn.trainer":
        monkeypatch.setattr(f"{module}.ESTIMATORS", (*ESTIMATORS, Unheard))
    assert even_over_odd() < before - 0.25


@pytest.mark.parametrize("name", [kind.name for kind in ESTIMATORS])
def test_no_estimate_needs_the_model(name, whole, modelless):
    """Only its forecast for shuffled slots, which the trainer hands over, sharpens the test of their being random."""
    assert output(modelless, name)["parameters"] == output(whole, name)["parameters"]


@pytest.fixture(scope="module")
def modelless(batches):
    trainer = fresh()
    trainer.model.learn = lambda batch: None
    return learn_from(trainer, batches)

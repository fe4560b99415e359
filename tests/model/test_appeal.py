import numpy as np
import polars as pl
import pytest
from scoring import UNCORRECTED, events, grid, model_of, published, scores
from simulated import only

SMALL = {"users": 300, "items": 120, "lists": 20_000, "shuffled_share": 0.2, "position": 0.7, "watch_time": False}


@pytest.fixture(scope="module")
def logs():
    return only(**SMALL)


@pytest.fixture(scope="module")
def found(logs):
    return grid(model_of(logs.frames), logs.truth)


def regrets(logs, frames=None, **sections):
    found = grid(model_of(frames or logs.frames, **sections), logs.truth)
    return [logs.truth.regret(found[name]) for name in ("score", "raw_score")]


def true_appeal(logs):
    return logs.truth.of("appeal", np.arange(SMALL["users"])[:, None], np.arange(SMALL["items"]))


def test_scores_are_personal(logs, found):
    assert logs.truth.regret(found["score"]) < logs.truth.regret(logs.truth.item_means("appeal")) / 2


def test_appeal_is_the_chance_of_a_play_in_slot_one(logs, found):
    last = logs.impressions.tail(3000).explode("item_ids", empty_as_null=False)
    shown = logs.truth.numbers(last["user_id"]), logs.truth.numbers(last["item_ids"])
    true = true_appeal(logs)[shown].mean()
    assert found["appeal"][shown].mean() == pytest.approx(true, rel=0.1)
    assert found["raw_score"][shown].mean() < 0.6 * true


def test_raw_score_is_the_score_with_every_correction_off(logs, found):
    uncorrected = grid(model_of(logs.frames, corrections=UNCORRECTED), logs.truth)
    assert np.array_equal(uncorrected["score"], uncorrected["raw_score"])
    assert uncorrected["score"] == pytest.approx(found["raw_score"], rel=1e-3)


def test_position_as_a_feature_is_neutral_in_scores(logs, found):
    feature = grid(model_of(logs.frames, corrections={"position": {"method": "feature"}}), logs.truth)
    assert not np.array_equal(feature["appeal"], found["appeal"])
    assert feature["appeal"].mean() == pytest.approx(found["appeal"].mean(), rel=0.1)
    assert logs.truth.regret(feature["score"]) < 1.15 * logs.truth.regret(found["score"])


def test_the_rankers_order_teaches_taste_unless_it_is_our_own(logs, found):
    ours = logs.frames | {"impressions": logs.impressions.with_columns(ranker=pl.lit("unskew"))}
    assert regrets(logs, ours) == regrets(logs, ours, model={"ranker_weight": 0})
    assert logs.truth.regret(found["score"]) < 0.9 * regrets(logs, model={"ranker_weight": 0})[0]


def test_a_ranker_that_is_wrong_for_everyone_is_overruled():
    logs = only(**SMALL | {"context_share": 1, "contexts": 30, "ranker_noise": (2.0,), "users": 1500})
    score, raw = regrets(logs, logs.frames | {"impressions": logs.impressions.drop("context")})
    assert score < 0.9 * raw


@pytest.mark.parametrize("case", [{"lists": 1500}, {"position": 0}, {"cascade": 0.7}, {"slots": 50, "lists": 3000}])
def test_correcting_does_no_harm(case):
    score, raw = regrets(only(**SMALL | {"lists": 8000} | case))
    assert score <= 1.05 * raw < 0.7


def test_a_bot_moves_no_item(logs, found):
    worst = logs.truth.world.item_ids.gather(np.argsort(logs.truth.item_means("appeal"))[:10]).to_list()
    lists = logs.impressions.gather_every(5).select(
        "timestamp", impression_id="bot" + pl.col("impression_id"), user_id=pl.lit("bot"), item_ids=pl.lit(worst)
    )
    clicks = lists.explode("item_ids", empty_as_null=False).rename({"item_ids": "item_id"})
    flooded = {"impressions": pl.concat([logs.impressions, lists], how="diagonal"), "items": logs.items}
    trainer = model_of(flooded | {"plays": pl.concat([logs.plays, clicks], how="diagonal")})
    assert scores(trainer, ["nobody"] * 10, worst)["appeal"].max() < np.median(found["appeal"])


def test_a_new_item_takes_after_its_tags(logs):
    tags = logs.items["tags"].explode(empty_as_null=False).unique().sort().to_list()
    new = pl.DataFrame({"item_id": [f"new-{tag}" for tag in tags], "tags": [[tag] for tag in tags]})
    model, items, _ = published(model_of(logs.frames | {"items": pl.concat([logs.items, new], how="diagonal")}))
    quality = logs.truth.item_means("appeal")
    by_tag = [quality[logs.items["tags"].list.contains(tag).to_numpy()].mean() for tag in tags]
    assert np.corrcoef(by_tag, [items[f"new-{tag}"].score for tag in tags])[0, 1] > 0.5
    assert items["new-tag0"].vectors["appeal"] == pytest.approx(model.signals["appeal"].tags["tag0"], abs=2e-4)
    assert items["new-tag0"].uncertainty / items["new-tag0"].score > 2 * min(
        i.uncertainty / i.score for i in items.values()
    )


def two_camps(count):
    """Even users choose even items, and odd ones odd. Items 0 and 1 are twice as popular as the rest."""
    random = np.random.default_rng(0)
    users = random.integers(200, size=count)
    return users, 2 * np.maximum(random.integers(-1, 20, size=count), 0) + users % 2


@pytest.mark.parametrize(
    ("kind", "columns"),
    [("plays", {}), ("plays", {"impression_id": "never-logged"}), ("playlists", {"playlist_id": "p", "action": "add"})],
)
def test_choices_alone_teach_popularity_and_taste(kind, columns):
    trainer = model_of({kind: events(*two_camps(6000), **columns)})
    found = scores(trainer, ["u0", "u0", "u1", "u1", "new", "new", "new"], ["i4", "i5", "i4", "i5", "i0", "i4", "new"])
    assert set(found) == {"score", "raw_score"}
    liked, other, odd_other, odd_liked, popular, usual, unknown = found["score"]
    assert liked > 3 * other and odd_liked > 3 * odd_other
    assert popular > usual > unknown > 0


def test_playlist_additions_add_to_what_lists_teach():
    logs = only(**SMALL | {"lists": 1500, "playlist_plays": 30_000})
    clicks = {"impressions": logs.impressions, "plays": logs.plays.drop_nulls("impression_id")}
    assert regrets(logs, clicks | {"playlists": logs.playlists})[0] < 0.95 * regrets(logs, clicks)[0]


def test_clickbait_is_flagged_and_leaves_the_top():
    logs = only(**SMALL | {"items": 400, "watch_time": True, "duration": 0.6, "clickbait": 0.1, "lists": 30_000})
    items, bait = list(published(model_of(logs.frames))[1].values()), set(logs.truth.clickbait)

    def top(field):
        return {item.item_id for item in sorted(items, key=lambda item: -getattr(item, field))[:30]}

    assert len(top("raw_score") & bait) > 20
    assert len(top("score") & bait) <= 1
    flagged = {item.item_id for item in items if item.clickbait}
    assert len(flagged & bait) > 30 and len(flagged - bait) < 12


def test_convincing_summaries_draw_a_user_only_when_asked():
    logs = only(**SMALL | {"lists": 4000, "summary_share": 1, "summary_weights": (0.5, 1, 0, 0, 0)})
    plain = only(**SMALL | {"lists": 4000})

    def distance(logs, pull):
        _, items, users = published(model_of(logs.frames, model={"summary_pull": pull}))
        pairs = logs.plays.tail(500).select("user_id", "item_id").rows()
        gaps = [np.subtract(users[u].vectors["appeal"][-8:], items[i].vectors["appeal"][-8:]) for u, i in pairs]
        return np.square(gaps).mean()

    assert distance(logs, 1) < 0.95 * distance(logs, 0)
    assert distance(plain, 1) == distance(plain, 0)

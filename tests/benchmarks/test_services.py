"""The simulated services hold the truth that they claim, and their traps do mislead."""

import io
from functools import cache

import numpy as np
import polars as pl
import pytest
from services import RERANKED, SERVICES


@cache
def small(name):
    return SERVICES[name](size=0.3)


def slots_of(service):
    """A row for each logged slot, with its click and the chance of one by the planted truth."""
    shown = service.frames["impressions"]
    first = pl.col("first_slot") if "first_slot" in shown.columns else 1
    slots = pl.col("slots") if "slots" in shown.columns else pl.int_ranges(first, first + pl.col("item_ids").list.len())
    shown = shown.with_columns(slot=slots, item_id="item_ids").explode("slot", "item_id")
    clicks = service.frames["plays"].select("impression_id", "item_id", click=1).unique()
    shown = shown.join(clicks, on=["impression_id", "item_id"], how="left", maintain_order="left")
    index = shown["slot"].to_numpy() - 1
    chance = next(iter(service.curves.values()))[index] * service.appeal
    if service.rows is not None:
        chance *= service.rows[shown["row"].to_numpy() - 1]
    if service.trust is not None:
        chance += service.trust[index]
    return shown.with_columns(pl.col("click").fill_null(0), chance=chance)


def slope(frame, x, y, within):
    x, y = (pl.col(name) - pl.col(name).mean().over(within) for name in (x, y))
    return frame.drop_nulls().select((x * y).sum() / (x * x).sum()).item()


@pytest.mark.parametrize("name", SERVICES)
def test_logs_can_be_written_and_clicks_follow_the_planted_truth(name):
    service = small(name)
    for frame in service.frames.values():
        frame.head(100).write_ndjson(io.BytesIO())
        assert frame["timestamp"].is_sorted()
    assert service.regret(lambda users, items: service.regret.value.ravel()) == pytest.approx(0, abs=1e-9)
    assert service.regret(lambda users, items: np.zeros(len(users))) > 0.1
    if service.curves:
        assert (
            service.frames["impressions"]["item_ids"].list.n_unique()
            == service.frames["impressions"]["item_ids"].list.len()
        ).all()
        totals = slots_of(service).group_by("slot").agg(pl.col("click", "chance").sum())
        assert ((totals["click"] - totals["chance"]).abs() < 4.5 * totals["chance"].sqrt()).all()


def test_a_seed_gives_the_same_logs_again():
    assert SERVICES["carousels"](size=0.3).frames["plays"].equals(small("carousels").frames["plays"])


@pytest.mark.parametrize(
    ("name", "same"),
    [
        ("changing_intent", ["user_id", "item_id"]),
        ("ageing_news_flat", ["item_id"]),
        ("personalised_search", ["item_id"]),
        ("rankers_take_turns", ["user_id", "item_id"]),
    ],
)
def test_a_flat_curve_seems_to_fall_even_for_one_item(name, same):
    slots = slots_of(small(name)).select("slot", "click", *same)
    assert 9 * slope(slots, "slot", "click", same) < -0.3 * slots["click"].mean()


@pytest.mark.parametrize("name", ["series", "onboarding", "favourites_first"])
def test_ratings_seem_anchored_where_none_is(name):
    ratings = small(name).frames["ratings"].with_columns(before=pl.col("rating").shift().over("user_id"))
    assert slope(ratings, "before", "rating", "user_id") > 0.05


@pytest.mark.parametrize("name", ["changing_quality", "mean_of_similar_users"])
def test_ratings_seem_to_conform_where_none_does(name):
    assert slope(small(name).frames["ratings"].unnest("summary"), "mean", "rating", "item_id") > 0.15


@pytest.mark.parametrize("name", RERANKED)
def test_services_to_rerank_have_consistent_shapes_and_repeat_by_seed(name):
    service, again = (RERANKED[name](size=0.02, seed=1) for _ in range(2))
    requests, shown = service.requests, service.frames["impressions"]
    visits, candidates = requests.appeal.shape
    assert requests.scores.shape == (visits, candidates)
    assert len(requests.user_ids) == len(requests.rankers) == visits
    assert (requests.item_ids.reshape((visits, candidates)).arr.n_unique() == candidates).all()
    assert requests.item_ids.is_in(service.frames["items"]["item_id"].implode()).all()
    assert shown.select((pl.col("item_ids").list.n_unique() == pl.col("ranker_scores").list.len()).all()).item()
    assert (
        set(requests.rankers) == {None} if name == "unnamed_ranker" else set(requests.rankers) <= set(shown["ranker"])
    )
    assert service.item_appeal["item_id"].is_in(shown["item_ids"].explode().implode()).all()
    assert requests.regret(requests.appeal) == pytest.approx(0, abs=1e-9)
    assert requests.regret(np.zeros((visits, candidates))) == pytest.approx(1, abs=0.05)
    for kind, frame in service.frames.items():
        assert frame["timestamp"].is_sorted()
        assert frame["timestamp"].max() < requests.timestamp
        assert frame.equals(again.frames[kind])
    assert np.array_equal(requests.scores, again.requests.scores)
    assert service.item_appeal.equals(again.item_appeal)


@pytest.mark.parametrize("name", ["dense", "changing_intent", "ageing_news"])
def test_an_items_appeal_is_its_mean_over_the_requests(name):
    service = RERANKED[name](size=0.1)
    met = pl.DataFrame({"item_id": service.requests.item_ids, "met": service.requests.appeal.ravel()})
    both = met.group_by("item_id").mean().join(service.item_appeal, on="item_id")
    assert both["met"].sum() == pytest.approx(both["appeal"].sum(), rel=0.04)
    assert both.select(pl.corr("met", "appeal")).item() > 0.97

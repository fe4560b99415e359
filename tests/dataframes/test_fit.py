"""`unskew.fit` and `transform`, on each kind of frame and of feedback."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from services.searches import FALLING, SERVICES
from simulated import found, only

import unskew
from unskew.schemas.errors import UnskewError
from unskew.schemas.settings import Settings

ADDED = ["propensity", "label", "weight"]
THEIRS = {"impression_id": "srch_id", "slot": "position", "item_id": "prop_id", "click": "hit", "shuffled": "random"}


@pytest.fixture(scope="module")
def logs():
    return SERVICES["plain"](0, 12_000, 0.5).frame


@pytest.fixture(scope="module")
def bare(logs):
    return logs.select(*THEIRS)


@pytest.fixture(scope="module")
def fit(bare):
    return unskew.fit(bare)


def bias(fit, key="position/default"):
    return next(bias for bias in fit.biases if bias.key == key)


def test_four_columns_and_the_shuffles_give_the_planted_curve(fit, bare):
    rows = fit.transform(bare)
    assert rows.drop(ADDED).equals(bare)
    assert rows["propensity"].to_numpy() == pytest.approx(FALLING[bare["slot"] - 1], abs=0.04)
    assert rows["label"].to_numpy() == pytest.approx((rows["click"] / rows["propensity"]).to_numpy())
    assert rows["weight"].equals(rows["propensity"])


@pytest.mark.parametrize("service", ["no_bias", "unshuffled", "sorted_back"])
def test_nothing_is_corrected_where_there_is_no_bias_or_no_evidence(service):
    frame = SERVICES[service](0, 12_000, 0.5).frame.select(*THEIRS)
    fit = unskew.fit(frame)
    assert bias(fit).advice and fit.transform(frame)["label"].equals(frame["click"])


def test_pandas_keeps_its_index_types_and_order_and_no_spelling_changes_the_result(fit, bare):
    order = np.random.default_rng(0).permutation(bare.height)
    theirs = bare.rename(THEIRS)[order].to_pandas()
    theirs = theirs.astype({"srch_id": "str", "prop_id": "category", "position": "float64", "random": "int8"})
    theirs["hit"] = theirs["hit"].astype("Int64").where(theirs["hit"])
    theirs[7] = [{"any": "object"}] * len(theirs)
    theirs.index = pd.MultiIndex.from_arrays([order % 3, order % 2], names=["one", "other"])
    before = theirs.copy()
    rows = unskew.fit(theirs, **THEIRS).transform(theirs)
    pd.testing.assert_frame_equal(rows.drop(columns=ADDED), before)
    pd.testing.assert_frame_equal(theirs, before)
    assert np.array_equal(rows[ADDED].to_numpy(), fit.transform(bare)[order][ADDED].to_numpy())


def test_arrow_stays_arrow_and_a_fit_applies_to_another_frame(fit, bare):
    table = pa.concat_tables([bare[:15].to_arrow(), bare[15:30].to_arrow()])
    rows = fit.transform(table)
    assert rows.drop_columns(ADDED).equals(table)
    assert pl.from_arrow(rows).equals(fit.transform(bare)[:30])
    assert fit.transform(bare[:0]).columns == [*THEIRS, *ADDED]


@pytest.mark.parametrize(
    "spelt",
    [
        pl.when("shuffled").then(pl.lit("all")),
        pl.when("shuffled").then(pl.lit("TRUE")).otherwise(pl.lit("no")),
        pl.when("shuffled").then(pl.lit(str([list(range(1, 21))]))).otherwise(pl.lit("[]")),
        pl.when("shuffled").then(pl.lit([list(range(1, 11))])),
    ],
)
def test_shuffles_may_be_spelt_as_in_a_file(fit, bare, spelt):
    assert bias(unskew.fit(bare.with_columns(shuffled=spelt))) == bias(fit)


def test_flags_on_some_rows_mark_a_group_and_a_constant_marks_every_list():
    frame = SERVICES["top_five"](0, 6000, 1).frame.select(*THEIRS)
    flagged = unskew.fit(frame.with_columns(shuffled=pl.col("slot") <= 5))
    assert bias(flagged) == bias(unskew.fit(frame))
    assert bias(flagged).details["evidence_by_slot"] == ["shuffles"] * 5 + ["extrapolated"] * 5
    assert bias(unskew.fit(frame.drop("shuffled").filter(pl.col("slot") <= 5), shuffled=True)).status == "randomized"


def test_it_estimates_what_the_service_does_with_gaps_adverts_scores_and_unseen_slots():
    frame = SERVICES["pinned_advert"](0, 8000, 0.5).frame.filter(pl.col("slot") != 4)
    frame = frame.with_columns(
        seen=pl.col("click").reverse().cum_max().reverse().over("impression_id") | (pl.col("slot") < 8)
    )
    lists = frame.group_by("impression_id").agg(
        pl.first("user_id", "timestamp"),
        shuffled=pl.when(pl.first("shuffled").is_not_null()).then(pl.lit([[2, 3, 5, 6, 7, 8, 9, 10]])).first(),
        item_ids="item_id",
        slots="slot",
        ranker_scores="ranker_score",
        pinned=pl.col("slot").filter("pinned"),
        seen_slots=pl.sum("seen"),
    )
    plays = frame.filter("click")["impression_id", "user_id", "timestamp", "item_id"]
    ours, served = bias(fit := unskew.fit(frame)), found({"impressions": lists, "plays": plays})["position/default"]
    assert ours.estimate == pytest.approx(served.estimate, rel=0.02)
    assert ours.details["evidence_by_slot"] == served.details["evidence_by_slot"]
    assert (fit.transform(frame)["weight"] > 0).equals(frame["seen"])


def test_repeated_rows_count_once_and_each_gets_its_propensity(fit, bare):
    repeated = pl.concat([bare, bare.sample(20_000, seed=0).with_columns(click=False)])
    assert bias(unskew.fit(repeated)) == bias(fit)
    assert fit.transform(repeated).group_by("slot").agg(pl.n_unique("propensity"))["propensity"].max() == 1


def test_lists_from_before_a_new_layout_keep_their_own_curve():
    frame = SERVICES["layout_change"](0, 20_000, 0.6).frame
    third = unskew.fit(frame).transform(frame).filter(slot=3)["propensity"]
    assert third[:7000].to_numpy() == pytest.approx(1 / 3, abs=0.07)
    assert third[-7000:].to_numpy() == pytest.approx(1, abs=0.15)


def test_lists_from_while_clicks_were_lost_have_no_weight(logs):
    lost = pl.col("impression_id").is_between(5000, 6000)
    frame = logs.with_columns(click=pl.col("click") & ~lost)
    rows = unskew.fit(frame).transform(frame)
    assert (rows.filter(lost)["weight"] == 0).mean() > 0.98 > 0.002 > (rows.filter(~lost)["weight"] == 0).mean()


@pytest.mark.parametrize(
    "spelt",
    [
        pl.col("timestamp") // 1000,
        pl.col("timestamp") * 1_000_000,
        pl.from_epoch("timestamp", "ms").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
        pl.from_epoch("timestamp", "ms").dt.to_string("iso:strict"),
    ],
)
def test_a_time_may_have_any_unit(logs, spelt):
    frame = logs.head(5000).with_columns(pl.col("timestamp") // 1000 * 1000)
    time = bias(unskew.fit(frame.with_columns(timestamp=spelt), shuffled=None, ranker_score=None)).details[
        "evidence_time"
    ]
    assert time == frame["timestamp"].max()


def test_ratings_lose_their_anchoring_and_conformity_as_in_the_service():
    ratings = only(ratings=30_000, anchoring=0.3, conformity=0.2).ratings.sample(fraction=1, shuffle=True, seed=0)
    fit, served = unskew.fit(ratings.to_pandas()), found({"ratings": ratings})
    for key in "anchoring/all", "conformity/all":
        assert bias(fit, key).applied and bias(fit, key).estimate == pytest.approx(served[key].estimate, abs=0.01)
    rows = fit.transform(ratings).sort("timestamp").with_columns(previous=pl.col("rating").shift().over("user_id"))
    assert rows.select(pl.corr(pl.col("rating") - pl.col("label"), "previous")).item() > 0.3
    assert bias(unskew.fit(ratings, timestamp=None), "anchoring/all").status == "unidentified"


def test_watch_time_loses_its_duration_bias_by_itself_and_beside_clicks():
    logs = only(lists=8000, duration=0.6, position=0.7, shuffled_share=0.5)
    plays = logs.plays["item_id", "played_ms", "duration_ms"].to_pandas()
    plays.loc[0, "played_ms"] = np.nan
    rows = (fit := unskew.fit(plays)).transform(plays)
    slope = np.polyfit(*np.log(plays[["duration_ms", "played_ms"]][1:].clip(lower=125)).T.to_numpy(), 1)[0]
    assert bias(fit, "duration/all").estimate == pytest.approx(slope, abs=0.02)
    assert abs(rows["label"].corr(rows["duration_ms"], "spearman")) < 0.1 and rows["weight"][0] == 0

    slots = logs.impressions["impression_id", "item_ids"].explode("item_ids").rename({"item_ids": "item_id"})
    slots = slots.with_columns(slot=pl.int_range(1, pl.len() + 1).over("impression_id"))
    slots = slots.join(logs.plays["impression_id", "item_id", "played_ms", "duration_ms"], slots.columns[:2], "left")
    slots = slots.with_columns(click=pl.col("played_ms").is_not_null())
    clicked = unskew.fit(slots).transform(slots).drop_nans("play_label").drop_nulls("play_label")
    assert clicked.height == logs.plays.height
    assert abs(clicked.select(pl.corr("play_label", "duration_ms", method="spearman")).item()) < 0.1


def test_a_surface_that_the_fit_never_saw_is_named(bare):
    fit = unskew.fit(bare.head(5000).with_columns(surface=pl.lit("web")))
    with pytest.warns(UserWarning, match="'app'"):
        fit.transform(bare.head(10).with_columns(surface=pl.lit("app")))


def test_settings_apply(bare):
    rows = unskew.fit(bare, settings={"corrections": {"position": {"min_propensity": 0.5}}}).transform(bare)
    assert rows["propensity"].min() == 0.5
    watching = unskew.fit(bare, settings={"corrections": {"position": {"mode": "observe"}}})
    assert watching.transform(bare)["propensity"].min() == 1
    assert unskew.fit(bare, settings=Settings()).transform(bare)["propensity"].min() < 0.3


@pytest.mark.parametrize(
    ("change", "keywords", "words"),
    [
        ({"slot": pl.col("slot") - 1}, {}, "slot is 0 in row 0.*add 1"),
        ({"slot": pl.col("slot") + 0.5}, {}, "whole number"),
        ({"click": pl.lit("maybe")}, {}, "click is maybe in row 0"),
        ({"click": -1}, {}, "click is -1"),
        ({"click": 0.3}, {}, "click is 0.3"),
        ({"item_id": pl.when(pl.col("slot") != 3).then("item_id")}, {}, "item_id has no value in row 2"),
        ({"item_id": pl.lit("a\0b")}, {}, "NUL"),
        ({"impression_id": 2.0**60}, {}, "exactly"),
        ({"impression_id": 1}, {}, "different items in slot 1.*its own impression_id"),
        ({"impression_id": 1, "slot": pl.int_range(1, pl.len() + 1)}, {}, "at most 1000"),
        ({"shuffled": pl.lit("[[1, 2], [2, 3]]")}, {}, "each slot in one"),
        ({"shuffled": 0.05}, {}, "true or false"),
        ({"value": pl.lit("high")}, {}, "pass value=None"),
        ({"timestamp": pl.lit("soon")}, {}, "timestamp"),
        ({}, {"slot": "rank"}, "no column 'rank' for slot among impression_id, slot"),
        ({}, {"click": None}, "click is None"),
        ({}, {"clik": "click"}, "the nearest is click"),
        ({}, {"click": [1, 0]}, "the name of a column"),
        ({}, {"settings": {"joins": 1}}, "bad setting"),
    ],
)
def test_bad_input_is_refused_with_its_cause(bare, change, keywords, words):
    with pytest.raises(UnskewError, match=words):
        unskew.fit(bare.head(2000).with_columns(**change), **keywords)


def test_no_frame_no_rows_and_a_column_that_would_be_overwritten_are_refused(fit, bare):
    for frame, words in (bare.lazy(), "Collect"), (bare.to_numpy(), "ndarray"), (bare[:0], "no rows"):
        with pytest.raises(UnskewError, match=words):
            unskew.fit(frame)
    with pytest.raises(UnskewError, match="already has a column 'weight'"):
        fit.transform(frame := bare.with_columns(weight=2))
    assert fit.transform(frame, prefix="u_").columns[-4:] == ["weight", "u_propensity", "u_label", "u_weight"]


def test_a_notebook_gets_a_table_and_a_plot_in_which_names_stay_text(bare):
    fit = unskew.fit(bare.head(30_000).with_columns(surface=pl.lit("<script>$\\nonsense$[bold]")))
    page = fit._repr_html_()
    assert "<td>randomized</td>" in page and "data:image/png;base64,iVBOR" in page and "<script>" not in page
    assert "[bold]" in repr(fit)
    (panel,) = fit.plot().axes
    assert list(panel.lines[0].get_ydata()) == fit.biases[0].estimate


def test_the_score_reader_loads_none_of_this():
    program = (
        "import sys, unskew.serving.reader; print({'numba', 'river', 'narwhals', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"

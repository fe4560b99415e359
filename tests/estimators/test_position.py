import numpy as np
import polars as pl
import public_data as public
import pytest
from simulated import found, only
from stepwise import trained

from unskew.estimators.position.cascade import clicks_above

KEY = "position/default"
FALLING = np.arange(1, 11) ** -0.7
STRANGERS = {"users": 50_000, "items": 3000}  # nobody sees an item twice


def service(**knobs):
    return only(**({"lists": 30_000, "position": 0.7, "watch_time": False, "countries": ()} | knobs)).frames


def error(bias, truth=FALLING):
    return np.abs(np.array(bias.estimate) / truth - 1)[1:].mean()


def covered(bias, truth=FALLING):
    return ((bias.low <= truth) & (truth <= bias.high)).mean()


def with_slots(frames):
    """The plays, each with its slot."""
    plays = frames["plays"].join(frames["impressions"].select("impression_id", "item_ids"), "impression_id")
    slot = (np.array(plays["item_ids"].to_list()) == plays["item_id"].to_numpy()[:, None]).argmax(axis=1) + 1
    return plays.drop("item_ids").with_columns(slot=slot)


def last_batch(frames):
    trainer, training_batches = trained(frames)
    return next(batch for batch in reversed(training_batches) if batch.lists is not None), trainer


@pytest.mark.parametrize("shuffle", ["top", "fairpairs", "randpair"])
def test_each_kind_of_shuffle_finds_the_curve_that_click_rates_overstate(shuffle):
    bias = found(service(shuffle=shuffle, shuffled_share=0.8, lists=60_000, **STRANGERS))[KEY]
    assert (bias.status, bias.applied, bias.advice) == ("randomized", True, None)
    assert error(bias) < 0.08
    assert covered(bias) >= 0.8
    if shuffle != "top":
        assert bias.details["naive"][-1] < 0.7 * FALLING[-1]


@pytest.mark.parametrize(
    ("evidence", "knobs"),
    [
        ("contexts", {"context_share": 0.5, **STRANGERS}),
        ("ranker_scores", {"ranker_scores": True, **STRANGERS}),
        ("ranker_scores", {"ranker_scores": True, "context_share": 1, **STRANGERS}),
    ],
)
def test_observational_evidence_is_named_and_applied(evidence, knobs):
    bias = found(service(shuffled_share=0, **knobs))[KEY]
    assert (bias.status, bias.applied, bias.details["evidence"]) == ("observational", True, evidence)
    assert error(bias) < 0.08
    assert bias.details["propensity"] == bias.estimate
    halved = found(service(shuffled_share=0, **knobs), corrections={"position": {"observational_strength": 0.5}})[KEY]
    assert halved.details["propensity"] == pytest.approx(np.sqrt(halved.estimate), abs=1e-4)
    assert "sampling error only" in bias.advice

    assert not found(service(shuffled_share=0, position=0, **knobs))[KEY].applied


def test_repeated_exposures_alone_are_never_applied():
    bias = found(service(shuffled_share=0, users=300))[KEY]
    assert (bias.status, bias.applied) == ("unidentified", False)


@pytest.mark.parametrize("boost", [0, 0.5, -0.5])
def test_rankers_that_take_turns_are_compared_unless_they_react_to_clicks(boost):
    random, users, rounds = np.random.default_rng(0), np.arange(3000), []
    liking, clicked = random.normal(-1, 1, (3000, 20)), np.zeros((3000, 20))
    views = liking + random.normal(0, 0.7, (2, *liking.shape))
    for turn in range(8):
        items = np.argsort(-views[turn % 2] - boost * clicked)[:, :10]
        clicks = random.random(items.shape) < FALLING / (1 + np.exp(-liking[users[:, None], items]))
        clicked[users[:, None], items] += clicks
        shown = {"impression_id": 3000 * turn + users, "user_id": users, "item_ids": items, "clicks": clicks}
        rounds.append(pl.DataFrame(shown).with_columns(ranker=turn % 2))
    lists = pl.concat(rounds).with_columns(timestamp=10**12 + 10_000 * pl.col("impression_id"))
    plays = lists.explode("item_ids", "clicks").filter("clicks").rename({"item_ids": "item_id"})
    bias = found({"impressions": lists, "plays": plays})[KEY]
    assert bias.details["ranker_reacts"] == bool(boost)
    assert (bias.status, bias.applied) == (("unidentified", False) if boost else ("observational", True))
    assert boost or error(bias) < 0.1


@pytest.mark.parametrize("scores", [None, [0.0] * 10, list(range(10, 0, -1))])
def test_the_click_model_alone_is_reported_and_not_applied(scores):
    frames = service(shuffled_share=0, lists=10_000, **STRANGERS)
    impressions = frames["impressions"].with_columns(ranker_scores=pl.lit(scores, pl.List(pl.Float64)))
    biases = found(frames | {"impressions": impressions})
    assert (biases[KEY].status, biases[KEY].applied) == ("unidentified", False)
    assert len(biases[KEY].estimate) == 10
    assert "shuffled" in biases[KEY].advice
    assert biases["primacy/default"].status == "unidentified"


def test_a_flat_curve_leaves_the_labels_alone():
    batch, trainer = last_batch(service(position=0))
    assert trainer.biases[0].status == "randomized"
    assert (batch.lists.label == batch.lists.raw).all()
    assert not batch.lists.corrections


def test_chance_in_a_few_fully_shuffled_lists_is_not_applied():
    flat = {f"surface{number}": [1] * 20 for number in range(20)}
    assert not any(
        bias.applied for bias in found(service(curves=flat, slots=20, lists=3000, shuffled_share=1)).values()
    )


def test_labels_are_clicks_over_clipped_propensities_of_their_own_surface():
    curves = {"steep": [1, 0.3, 0.005, 0.2], "flat": [1, 1, 1, 1]}
    batch, trainer = last_batch(service(curves=curves, slots=4, shuffled_share=1))
    lists, steep = batch.lists, next(bias for bias in trainer.biases if bias.key == "position/steep")
    on_steep = lists.frame["surface"].to_numpy() == "steep"
    np.testing.assert_allclose(lists.propensity.reshape(-1, 4)[on_steep].mean(axis=0), [1, 0.3, 0.02, 0.2], rtol=0.15)
    assert (lists.propensity.reshape(-1, 4)[~on_steep] == 1).all()
    np.testing.assert_allclose(lists.label * lists.propensity, lists.raw, rtol=1e-5)
    np.testing.assert_allclose(lists.weight, lists.propensity)
    assert (lists.corrections["position"] == on_steep).all()
    assert steep.details["clipped_share"] == pytest.approx(0.25)
    assert 0 < steep.details["effective_sample_size"] < steep.details["clicks"]


def test_a_grid_that_rises_again_gives_primacy_and_recency():
    grid = np.array([1, 0.7, 0.5, 0.8, 0.55, 0.4, 0.6, 0.4, 0.7])
    biases = found(service(curves={"default": grid.tolist()}, slots=9, shuffled_share=0.5))
    assert error(biases[KEY], grid) < 0.06
    for name, truth in (("primacy", 1 / grid[3:6].prod() ** (1 / 3)), ("recency", 0.7 / grid[5:8].prod() ** (1 / 3))):
        bias = biases[f"{name}/default"]
        assert (bias.status, bias.applied) == ("randomized", False)
        assert 0 < bias.low < bias.estimate < bias.high
        assert bias.estimate == pytest.approx(truth - 1, abs=0.12)


def test_slots_below_a_top_shuffle_are_inferred_and_say_so():
    biases = found(service(shuffle_depth=5, shuffled_share=0.3, **STRANGERS))
    bias = biases[KEY]
    assert bias.details["evidence_by_slot"] == ["shuffles"] * 5 + ["extrapolated"] * 5
    assert "slot 6" in bias.advice
    assert error(bias) < 0.1
    assert covered(bias) >= 0.9
    assert bias.high[5] / bias.low[5] > 1.3 * bias.high[4] / bias.low[4]
    assert biases["recency/default"].status == "unidentified"


def test_a_second_page_continues_the_curve():
    frames = service(shuffle="fairpairs", shuffled_share=0.5, **STRANGERS)
    lists, plays = frames["impressions"], with_slots(frames)
    pages = [
        lists.with_columns(
            pl.col("impression_id") + f"/{page}",
            pl.col("item_ids").list.slice(5 * page, 5),
            pl.col("shuffled").list.filter(
                (pl.element().list.min() > 5 * page) & (pl.element().list.max() <= 5 * page + 5)
            ),
            first_slot=5 * page + 1,
        )
        for page in (0, 1)
    ]
    plays = plays.with_columns(impression_id=pl.format("{}/{}", "impression_id", (pl.col("slot") - 1) // 5))
    batch, trainer = last_batch({"impressions": pl.concat(pages), "plays": plays})
    bias = trainer.biases[0]
    assert bias.details["evidence_by_slot"][4:6] == ["shuffles", "shuffles"]
    assert "slot 6" in bias.advice
    assert covered(bias) >= 0.9
    assert error(bias) < 0.2
    assert batch.lists.propensity[batch.lists.slot == 6].max() < 0.45


@pytest.mark.parametrize("leaves_after_a_click", [False, True])
def test_examination_is_given_that_the_slot_was_seen(leaves_after_a_click):
    frames = service(shuffled_share=1, lists=40_000, **STRANGERS)
    plays, lists = with_slots(frames), frames["impressions"]
    lists = lists.with_columns(seen_slots=np.random.default_rng(0).integers(3, 14, len(lists)).clip(max=10))
    if leaves_after_a_click:
        first = plays.group_by("impression_id").agg(pl.min("slot"))
        lists = lists.join(first, "impression_id", "left").with_columns(pl.min_horizontal("seen_slots", "slot"))
    plays = plays.join(lists.select("impression_id", "seen_slots"), "impression_id")
    bias = found({"impressions": lists, "plays": plays.filter(pl.col("slot") <= pl.col("seen_slots"))})[KEY]
    # The keenest users leave first, which takes a little from the later slots.
    assert error(bias) < (0.25 if leaves_after_a_click else 0.06)


def test_lists_of_any_length_share_one_curve():
    frames = service(slots=120, items=300, lists=6000, shuffled_share=1)
    length = np.random.default_rng(0).choice([8, 30, 120], 6000)
    lists = frames["impressions"].with_columns(length=length)
    lists = lists.with_columns(
        pl.col("item_ids").list.head("length"),
        shuffled=pl.int_ranges(1, pl.col("length") + 1).implode().over("impression_id"),
    )
    bias = found(frames | {"impressions": lists})[KEY]
    assert error(bias, np.arange(1, 121) ** -0.7) < 0.12


def test_a_new_curve_is_followed_long_before_the_old_one_fades():
    later = np.arange(1, 11) ** -0.2
    bias = found(service(lists=60_000, shuffled_share=0.3, later_curves={"default": later.tolist()}))[KEY]
    assert error(bias, later) < 0.06
    assert bias.details["changed_at"] is not None
    assert found(service(lists=60_000, shuffled_share=0.3))[KEY].details["changed_at"] is None


@pytest.mark.parametrize(("knobs", "better"), [({}, "position"), ({"position": 0, "cascade": 0.8}, "cascade")])
def test_the_fit_tells_position_from_a_cascade(knobs, better):
    assert found(service(lists=10_000, shuffled_share=0.5, **knobs))[KEY].details["fit"]["better"] == better


@pytest.mark.parametrize("cascade", [0, 0.7])
def test_a_cascade_is_taken_out_of_the_slots_below_a_click(cascade):
    frames = service(shuffled_share=1, position=0.3, cascade=cascade, activity_skew=0)
    trainer, batches = trained(frames)
    assert trainer.biases[0].details["after_a_click"] == pytest.approx(1 - cascade, abs=0.12)
    lists = [batch.lists for batch in batches if batch.lists][-3:]
    label, below = (np.concatenate(list(map(of, lists))) for of in (lambda one: one.label, clicks_above))
    assert 0.8 < label[below == 1].mean() / label[below == 0].mean() < 1.3


@pytest.mark.parametrize("later", [0.7, 0.1])
def test_shuffles_that_have_stopped_hold_until_the_layout_changes(later):
    curve = (np.arange(1, 11) ** -later).tolist()
    shuffled = service(shuffled_share=0.3, lists=15_000, end_ms=1_700_000_000_000)
    plain = service(shuffled_share=0, curves={"default": curve}, days=20, end_ms=1_702_000_000_000)
    renamed = {
        kind: plain[kind].with_columns(pl.col("^(impression|event)_id$") + "+") for kind in ("impressions", "plays")
    }
    bias = found({kind: pl.concat([shuffled[kind], frame], how="diagonal_relaxed") for kind, frame in renamed.items()})[
        KEY
    ]
    assert bias.applied == (later == 0.7)
    assert bias.applied or "Shuffling has stopped" in bias.advice


def test_autoplay_is_not_corrected():
    lists = service(lists=2000, shuffled_share=1)["impressions"]
    heard = pl.col("item_ids").list.head(1 + pl.int_range(pl.len()) % 10)
    plays = lists.select("impression_id", "timestamp", "user_id", item_id=heard).explode("item_id")
    bias = found({"impressions": lists, "plays": plays})[KEY]
    assert (bias.status, bias.applied) == ("unidentified", False)
    assert "autoplay_ms" in bias.advice


def test_a_flood_of_surfaces_is_bounded_and_displaces_no_real_one():
    frames = service(lists=5000, shuffled_share=0.5)
    number = pl.int_range(pl.len())
    junk = pl.when(number % 10 == 0).then(pl.format("junk{}", number)).otherwise("surface")
    frames["impressions"] = frames["impressions"].with_columns(surface=junk)
    biases = found(frames, corrections={"position": {"max_surfaces": 4}})
    assert sum(key.startswith("position/") for key in biases) == 4
    assert biases[KEY].applied
    assert biases[KEY].observations == 4500


@pytest.mark.parametrize(("marked", "status"), [(True, "randomized"), (False, "unidentified")])
def test_ranklens_gives_its_measured_curve(public_data, marked, status):
    frames = public.ranklens(public_data)
    rates = np.bincount(with_slots(frames)["slot"])[1:]
    bias = found(frames if marked else frames | {"impressions": frames["impressions"].drop("shuffled")})[KEY]
    assert bias.status == status
    assert np.abs(bias.estimate - rates / rates[0]).mean() < 0.01
    assert bias.estimate[-1] > bias.estimate[-2] + 0.05


def test_an_advert_that_carries_the_score_of_its_slot_is_no_evidence():
    frames = service(lists=40_000, shuffled_share=0, ranker_scores=True)
    advert = pl.format("advert {}", pl.int_range(pl.len()) % 3)
    lists = frames["impressions"].with_columns(item_ids=pl.concat_list(advert, pl.col("item_ids").list.slice(1)))
    plays = with_slots(frames)
    clicked = lists.sample(fraction=0.02, seed=0).with_columns(item_id=pl.col("item_ids").list.first())
    plays = [plays.filter(pl.col("slot") > 1), clicked.select("impression_id", "user_id", "item_id", "timestamp")]
    bias = found({"impressions": lists, "plays": pl.concat(plays, how="diagonal").sort("timestamp")})[KEY]
    assert bias.applied and bias.details["evidence_by_slot"][:2] == ["extrapolated", "ranker_scores"]
    assert error(bias, FALLING / FALLING[1]) < 0.1


def test_pages_are_joined_by_their_shape_and_not_by_the_keenness_of_those_who_turn_them():
    frames = service(lists=40_000, shuffled_share=1, **STRANGERS)
    plays = with_slots(frames).with_columns(later=pl.col("slot") > 5)
    first = frames["impressions"].with_columns(pl.col("item_ids").list.head(5), shuffled=[[1, 2, 3, 4, 5]])
    second = frames["impressions"].with_columns(pl.col("item_ids").list.tail(5), shuffled=[[6, 7, 8, 9, 10]])
    turned = pl.col("impression_id").is_in(plays.filter("later")["impression_id"].implode()) | (
        pl.int_range(pl.len()) % 3 == 0
    )
    second = second.filter(turned).with_columns(pl.col("impression_id") + "+", first_slot=6)
    plays = plays.with_columns(pl.when("later").then(pl.col("impression_id") + "+").otherwise("impression_id"))
    bias = found({"impressions": pl.concat([first, second], how="diagonal").sort("timestamp"), "plays": plays})[KEY]
    assert bias.details["naive"][5] > 1.5 * FALLING[5]
    assert bias.applied and error(bias) < 0.1 and "slot 6" in bias.advice


def rows_of(attention, surface="default", sorted_by_appeal=False):
    """Lists that are marked as standing in a random row of four."""
    logs, random = (
        only(lists=20_000, watch_time=False, countries=(), candidates=10, seed=len(surface)),
        np.random.default_rng(0),
    )
    items = logs.truth.numbers(logs.impressions["item_ids"].explode(empty_as_null=False)).reshape(-1, 10)
    promise = logs.truth.item_means("appeal")[items].sum(axis=1)
    row = 1 + (-promise).argsort().argsort() // 5000 if sorted_by_appeal else random.integers(1, 5, 20_000)
    lists = logs.impressions.with_columns(row=row, row_shuffled=True, surface=pl.lit(surface))
    plays = logs.plays.join(lists.select("impression_id", "row"), "impression_id", maintain_order="left")
    plays = plays.filter(random.random(len(plays)) < np.array(attention)[plays["row"] - 1]).drop("row", "event_id")
    named = surface + pl.col("impression_id")
    return {"impressions": lists.with_columns(impression_id=named), "plays": plays.with_columns(impression_id=named)}


def test_a_surface_whose_rows_differ_from_the_others_gets_its_own_attention():
    truths = {"tv": [1, 0.9, 0.8, 0.7], "phone": [1, 0.4, 0.2, 0.1]}
    pages = [rows_of(attention, surface) for surface, attention in truths.items()]
    batch, _ = last_batch({kind: pl.concat(one[kind] for one in pages).sort("timestamp") for kind in pages[0]})
    lists = batch.lists.frame.with_columns(propensity=batch.lists.propensity[batch.lists.starts[:-1]])
    for surface, row, propensity in lists.select("surface", "row", "propensity").unique().iter_rows():
        assert propensity == pytest.approx(truths[surface][row - 1], rel=0.12)


def test_rows_that_are_marked_as_shuffled_and_are_not_are_held_back():
    bias = found(rows_of([1, 0.6, 0.4, 0.2], sorted_by_appeal=True))["row/all"]
    assert not bias.applied and "still differ" in bias.advice

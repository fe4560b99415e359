import polars as pl
import pytest
from simulated import covers, found, only

START = 1_700_000_000_000


def service(home="GB", played=("gb", "gb", "us", "nowhere"), countries=("UK", "US", "US", "DE", None)):
    """Each of 200 users sees all five items once and plays these."""
    ids, users = ["gb", "us", "us2", "de", "nowhere"], [f"u{n}" for n in range(200)]
    shown = [{"impression_id": user, "user_id": user, "item_ids": ids, "user_country": home} for user in users]
    plays = [{"event_id": f"{user}-{n}", "user_id": user, "item_id": i} for user in users for n, i in enumerate(played)]
    return {
        "items": pl.DataFrame({"item_id": ids, "country": countries}),
        "impressions": pl.DataFrame(shown).with_columns(timestamp=START),
        "plays": pl.DataFrame(plays).with_columns(timestamp=START + 1000, user_country=pl.lit(home)),
    }


@pytest.mark.parametrize("home", ["GB", "UK", " uk "])
def test_shares_count_uk_as_gb_and_leave_out_unknown_items(home):
    biases = found(service(home))
    expected = {"catalogue": 1 / 4, "plays": 2 / 3, "impressions": 1 / 4, "impressions_over_plays": 3 / 8}
    assert {name: biases["homophily/GB"].details[name] for name in expected} == pytest.approx(expected)
    assert biases["homophily/GB"].details["plays_over_catalogue"] == pytest.approx(8 / 3)
    assert [key for key in biases if key.startswith("homophily")] == ["homophily/all", "homophily/GB"]


def test_one_country_cannot_tell_homophily_from_popularity():
    biases = found(service())
    assert biases["homophily/all"].status == biases["homophily/GB"].status == "unidentified"
    assert "two countries" in biases["homophily/all"].advice


def test_a_countrys_estimate_is_its_share_at_home_over_its_share_abroad():
    british, american = service(), service("US", played=("gb", "us", "us2", "de"))
    others = american["plays"].with_columns(pl.col("user_id", "event_id") + "-us")
    bias = found(british | {"plays": pl.concat([british["plays"], others])})["homophily/GB"]
    assert bias.estimate == pytest.approx((2 / 3) / (1 / 4))


@pytest.mark.parametrize("home", ["", "ZZ", "unknown"])
def test_unknown_users_have_no_country(home):
    assert [key for key in found(service(home)) if key.startswith("homophily")] == ["homophily/all"]


def test_skips_and_unseen_slots_are_left_out():
    events = service()
    events["plays"] = events["plays"].with_columns(
        action=pl.when(item_id="us").then(pl.lit("skip")), playlist_id=pl.lit("mix")
    )
    events["impressions"] = events["impressions"].with_columns(seen_slots=2)
    shares = found(events)["homophily/GB"].details
    assert (shares["plays"], shares["impressions"]) == pytest.approx((1, 1 / 2))


def test_a_play_takes_the_country_that_its_user_last_gave():
    logs = only(lists=20_000, homophily=0.7, users=300)
    told = found(logs.frames)["homophily/all"]
    inferred = found(logs.frames | {"plays": logs.plays.drop("user_country")})["homophily/all"]
    assert told.low > 1.3
    assert covers(inferred, told.estimate)


def test_a_country_with_popular_items_is_no_homophily():
    logs = only(lists=20_000)
    country = pl.when(pl.Series(logs.truth.world.items.featured)).then(pl.lit("US")).otherwise(pl.lit("DE"))
    biases = found(logs.frames | {"items": logs.items.with_columns(country=country)})
    assert biases["homophily/US"].details["plays_over_catalogue"] > 2
    assert covers(biases["homophily/US"], 1, slack=0.02)
    assert covers(biases["homophily/all"], 1, slack=0.01)


def test_countries_are_capped():
    events = service()
    events["impressions"] = pl.concat(
        events["impressions"].with_columns(pl.col("impression_id") + copy, user_country=pl.col("user_id") + copy)
        for copy in "abc"
    )
    assert sum(key.startswith("homophily") for key in found(events)) <= 256

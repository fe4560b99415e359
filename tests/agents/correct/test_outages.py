"""Lists count as no evidence while most of their plays, or one partition of them, are lost."""

import random

import pytest
from inputs import Inputs
from stages import Stages, T, played, run, shown
from traffic import traffic

WINDOW = {"join_window_s": 100, "grace_s": 10}


def second_of(event):
    return (event["timestamp"] - T) // 1000


def weightless(stages):
    return {second_of(label) for label in stages.labels("impression") if not any(label["weight"])}


@pytest.mark.parametrize("step_s", [200, 10_000])
@pytest.mark.parametrize(
    ("left", "surely", "at_most"), [(0, (1000, 1990), (960, 2040)), (0.2, (1200, 1900), (900, 2150))]
)
def test_lists_have_no_weight_while_plays_are_missing(step_s, left, surely, at_most):
    rng, sent, stages = random.Random(0), traffic(3000, delay_ms=5000), Stages(**WINDOW, partitions=2)
    stages.send("impressions", sent.of("impressions"))
    stages.send(
        "plays", [play for play in sent.of("plays") if not 1000 <= second_of(play) < 2000 or rng.random() < left]
    )
    for second in range(0, 3000, step_s):
        stages.reach(T + second * 1000)
    assert set(range(*surely)) <= weightless(stages.reach()) <= set(range(*at_most))
    assert dict(stages.out["biases"])["missing_plays/all"]["advice"].startswith("Plays stopped")


@pytest.mark.parametrize("moved", [False, True])
def test_a_partition_that_falls_silent_is_an_outage_unless_its_plays_went_elsewhere(moved):
    sent, service = traffic(5000, delay_ms=5000), Inputs({"plays": 4}, partitions=1, **WINDOW)
    for play in sent.of("plays"):
        partition = int(play["user_id"][1:]) % 4
        if second_of(play) < 2000 or partition or moved:
            service.produce("plays", [play], partition or int(second_of(play) >= 2000))
    service.produce("impressions", sent.of("impressions")).step().end()
    if moved:
        assert weightless(service) <= set(range(1970, 2500))  # until enough clicks have shown that
        assert service.status["silent_sources"] == []
    else:
        assert set(range(2200, 5000)) <= weightless(service) <= set(range(1970, 5000))
        assert service.status["silent_sources"] == ["plays 0"]


@pytest.mark.parametrize("in_a_row", [1, 150, 1000])
def test_producers_that_fill_one_partition_at_a_time_are_no_outage(in_a_row):
    rng, sent, service = random.Random(0), traffic(8000), Inputs({"plays": 4}, partitions=1, **WINDOW)
    for start in range(0, len(plays := sent.of("plays")), in_a_row):
        service.produce("plays", plays[start : start + in_a_row], rng.randrange(4))
    service.produce("impressions", sent.of("impressions")).step().end()
    assert (service.counts["lists"], service.counts["plays_missing"]) == (8000, 0)


def clicked_at(rate_of, lists):
    rng = random.Random(1)
    clicked = [one for one in lists if rng.random() < rate_of(one)]
    plays = [played("a", second_of(one) + 1, one["user_id"], one["impression_id"]) for one in clicked]
    return run({"partitions": 1}, impressions=lists, plays=plays)


def test_a_surface_that_is_seldom_clicked_is_no_outage():
    lists = [shown(f"l{n}", n, f"u{n % 500}", surface="mail" if n % 2 else "home") for n in range(20_000)]
    assert clicked_at(lambda one: 0.005 if one["surface"] == "mail" else 0.5, lists).counts["plays_missing"] == 0


def test_a_fall_that_lasts_for_days_becomes_the_usual_rate():
    lists = [shown(f"l{n}", 60 * n, f"u{n % 500}") for n in range(12_000)]
    days = {
        second // 86_400
        for second in weightless(clicked_at(lambda one: 0.5 if second_of(one) < 2 * 86_400 else 0.1, lists))
    }
    assert {2, 3} <= days <= {1, 2, 3, 4}


def test_slow_clocks_do_not_make_an_outage_pass_for_days_old():
    rng, service = random.Random(0), Inputs({}, partitions=1, **WINDOW).step()
    for step in range(130):
        names = [f"{step}-{number}" for number in range(30)]
        lists = [service.dated(shown(name, user=name), -500_000 * (name.endswith("-0"))) for name in names]
        plays = [service.dated(played("a", user=name, on=name)) for name in names if step < 30 and rng.random() < 0.5]
        plays += [service.dated(played("a", user=names[5], on=names[5]))] * (step >= 30)
        service.produce("impressions", lists).produce("plays", plays).step(5)
    weights = {label["impression_id"]: label["weight"] for label in service.wait(125).labels("impression")}
    assert sum(any(weights[f"{step}-1"]) for step in range(40, 130)) == 0

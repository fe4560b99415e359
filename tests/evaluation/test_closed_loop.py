import functools

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from unskew.cli.main import app
from unskew.evaluation.loop import people
from unskew.evaluation.loop.design import ARMS, Arm, Loop
from unskew.evaluation.loop.drivers import BiasedMF, Product
from unskew.evaluation.loop.measures import TITLES, gini
from unskew.evaluation.loop.run import run
from unskew.evaluation.scenario import Scenario
from unskew.evaluation.simulator import simulate as simulate_logs
from unskew.evaluation.simulator.lists import Lists
from unskew.schemas.errors import UnskewError
from unskew.schemas.settings import Settings

SMALL = Scenario(users=150, items=120, lists=18_000, activity_skew=0.3, homophily=1)


@functools.cache
def last_round(arm, sharpness=3):
    return list(run(SMALL, Loop(rounds=6, sharpness=sharpness, drift=0.15), ARMS[arm], Settings()))[-1]


def test_amplification_grows_with_sharpness():
    random, soft, sharp = (last_round("debiased", sharpness)["flagged_leaning"] for sharpness in (0, 1, 3))
    assert random == pytest.approx(0.05, abs=0.015)
    assert random < 0.8 * soft and soft < 0.9 * sharp


def test_both_mitigations_reduce_it():
    assert last_round("remove")["flagged"] == 0
    assert 0 < last_round("downrank")["flagged_leaning"] < 0.85 * last_round("debiased")["flagged_leaning"]


def test_the_popularity_policy_spreads_exposure():
    assert last_round("popularity")["gini"] < last_round("debiased")["gini"] - 0.02


def test_debiased_scores_have_less_regret_than_biased_mf():
    assert last_round("debiased")["regret"] < 0.75 * last_round("biased-mf")["regret"]


def test_optimism_finds_new_items():
    plain, hopeful = (
        list(run(SMALL, Loop(rounds=8, new_share=0.5), ARMS[arm], Settings()))[-1] for arm in ("debiased", "optimism")
    )
    assert hopeful["new_found"] > 1.25 * plain["new_found"]


@pytest.mark.parametrize("ours", [True, False])
def test_our_own_order_is_recognised_without_its_name_and_a_good_rankers_is_not(ours):
    scenario = Scenario(users=800, items=60, lists=40_000, ratings=0, playlist_plays=0, ranker_noise=(0.1,))
    product = Product(people.create_world(scenario, 0.05), arm := Arm("unmarked", ranker="v1"), Settings())
    if ours:
        list(run(scenario, Loop(rounds=8), arm, Settings(), product))
    else:
        product.learn(None, None, simulate_logs(scenario).frames)
    assert product._stage.state.tables["model.sources"].column("own", bool).any() == ours


def test_biased_mf_is_ordered_as_river_predicts():
    world, random = people.create_world(SMALL, 0.05), np.random.default_rng(0)
    driver, items = BiasedMF(world), random.integers(SMALL.items, size=(200, 10))
    driver.learn(Lists(np.arange(200) % 3, items, np.arange(200)), items % 4 == 0, {})
    assert (np.diff([driver._model.predict_one(1, item) for item in driver.order(1).tolist()]) <= 1e-12).all()


def test_tastes_turn_toward_what_was_shown():
    world = people.create_world(SMALL, 0.05)
    after = people.drifted(world, np.arange(100), np.tile(np.flatnonzero(world.items.flagged), (100, 1)), 0.2)
    assert (after.users.taste[:100, 0] > world.users.taste[:100, 0]).mean() > 0.95
    assert after.users.taste[100:] == pytest.approx(world.users.taste[100:], abs=1e-6)


def test_gini():
    assert (gini(np.array([3, 3, 3, 3])), gini(np.array([0, 8, 0, 0]))) == (0, 0.75)


def simulate(out, *options):
    size = "--users", "20", "--items", "30", "--lists", "200", "--rounds", "2"
    return CliRunner().invoke(app, ["simulate", "--loop", "--out", str(out), *size, *options], catch_exceptions=False)


def test_the_command_runs_every_arm_and_plots_them(tmp_path):
    printed = simulate(tmp_path).stdout
    rounds = pl.read_csv(tmp_path / "closed-loop.csv")
    assert rounds.select("arm", "round").rows() == [(arm, number) for arm in ARMS for number in (1, 2)]
    assert np.isfinite(rounds.select(*TITLES).to_numpy()).all()
    assert all(arm in printed for arm in ARMS)
    assert (tmp_path / "closed-loop.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("option", [("--arms", "best"), ("--drift", "2"), ("--lists", "1"), ("--slots", "30")])
def test_a_loop_that_cannot_run_is_refused(tmp_path, option):
    with pytest.raises(UnskewError, match=option[0][2:]):
        simulate(tmp_path, *option)

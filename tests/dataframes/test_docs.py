"""The examples of the manual, as they are written."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from services.searches import SERVICES, featured

import unskew

ROOT = Path(__file__).parents[2]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def run(code, **names):
    """On one thread, since other tests fill the cores."""
    exec(code.replace('{"objective"', '{"nthread": 1, "objective"'), names)
    return names


@pytest.fixture(scope="module")
def search():
    logs, unseen, features = featured(0, lists=12_000, shuffled_share=0.15)
    return {"rows": unskew.fit(logs).transform(logs.to_pandas()), "unseen": unseen.to_pandas(), "features": features}


def dcg(scores, unseen):
    gains = 2.0 ** unseen["grade"].to_numpy().reshape(-1, 10) - 1
    return (np.take_along_axis(gains, np.argsort(-scores.reshape(-1, 10)), 1) @ (1 / np.log2(2 + np.arange(10)))).mean()


@pytest.mark.parametrize("number", range(3))
def test_each_recipe_ranks_unseen_queries_better_than_on_raw_clicks(search, number):
    raw = search["rows"].assign(label=search["rows"]["click"] * 1.0, weight=1.0, propensity=1.0)
    ours, theirs = (
        run(examples("docs/training.md")[number], **search | {"rows": rows}) for rows in (search["rows"], raw)
    )
    assert dcg(ours["scores"], search["unseen"]) > 1.01 * dcg(theirs["scores"], search["unseen"])


def test_the_loss_is_least_where_the_output_does_not_depend_on_the_slot(search):
    """In shuffled lists the items are alike in every slot, so anything that the slot predicts is bias."""
    loss, rows = run(examples("docs/training.md")[3])["click_loss"], search["rows"].query("shuffled")

    def slope(label, weight):
        return minimize(lambda line: loss(line[0] + line[1] * np.log(rows["slot"]), label, weight), [0, 0]).x[1]

    assert slope(rows["label"], rows["weight"]) == pytest.approx(0, abs=0.05)
    assert slope(rows["click"], 1) < -0.6


def test_the_notebook_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = SERVICES["plain"](0, 10_000, 0.3).frame
    frame.write_parquet("slots.parquet")
    assert "label" in run(examples("README.md")[0])["rows"]
    theirs = {"impression_id": "srch_id", "slot": "position", "item_id": "prop_id", "click": "click_bool"}
    logs = frame.rename(theirs | {"shuffled": "random_bool"}).to_pandas()
    fit = run(examples("docs/notebook.md")[0], logs=logs)["fit"]
    assert run(examples("docs/compare.md")[0], fit=fit, held_out=logs)["lift"].low > 0


def tutorial(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return run("".join(examples("docs/tutorial.md")))


def test_the_tutorial_on_ranklens(public_data, tmp_path, monkeypatch):
    events = public_data / "ranklens/metarank-events.jsonl.gz"
    subprocess.run([sys.executable, ROOT / "examples/ranklens.py", events], cwd=tmp_path, check=True)
    names = tutorial(tmp_path, monkeypatch)
    assert names["logs"]["click"].sum() == pl.read_csv(public_data / "ranklens/impressions.csv.gz")["click"].sum()
    curve = names["fit"].biases[0].estimate
    assert curve[-2] == pytest.approx(0.73, abs=0.05) and curve[-1] > curve[-2]
    assert 0 < names["lift"].low < names["lift"].high < 0.06


def test_the_tutorial_on_simulated_lists_of_that_shape(tmp_path, monkeypatch):
    rng, rows = np.random.default_rng(0), np.arange(3000 * 24)
    item, position = rng.integers(200, size=len(rows)), rows % 24 + 1
    columns = {"ranking_id": rows // 24, "user": rows // 48, "item": item, "position": position}
    logs = pl.DataFrame(columns | {"click": (rng.random(len(rows)) < item / 400 * position**-0.2) * 1})
    logs.to_pandas().to_csv(tmp_path / "impressions.csv.gz", index=False)
    best = np.sort(item.reshape(-1, 24))[:, ::-1].ravel() @ position**-0.2 / (item @ position**-0.2) - 1
    lift = tutorial(tmp_path, monkeypatch)["lift"]
    assert best / 2 < lift.low < best

"""Trains rankers on the clicks of a simulated search, and scores them by nDCG@10 on the grades of unseen queries.

    python benchmarks/recipes.py [--seeds 8] [--lists 40000] [--shuffled-share 0.1] [METHOD ...]

All methods have trees of one size and one L2 penalty, which is the best of 1, 100 and 1,000 for LightGBM's `position`.
Each stops at the round that is best on half of the unseen queries, and is scored on the other half.
"""

import argparse
import sys
from functools import partial

import lightgbm
import numpy as np
import polars as pl
import xgboost
from services.searches import featured

import unskew

STOPS = (25, 50, 100, 150, 200, 300)
LIGHTGBM = {"learning_rate": 0.1, "num_leaves": 31, "min_data_in_leaf": 200, "lambda_l2": 100, "verbose": -1}
XGBOOST = {"eta": 0.1, "max_leaves": 31, "lambda": 100, "max_depth": 0, "grow_policy": "lossguide"}
POISSON = {"objective": "poisson", "poisson_max_delta_step": 0.1}
OURS = "LightGBM Poisson on `label` and `weight`"


def with_lightgbm(parameters, rows, x, label="click", **columns):
    given = {name: rows.select(column).to_series().to_numpy() for name, column in columns.items()}
    group = rows["impression_id"].rle().struct.field("len").to_numpy()
    data = lightgbm.Dataset(x, rows.select(label).to_series().cast(pl.Float32).to_numpy(), group=group, **given)
    model = lightgbm.train(LIGHTGBM | parameters, data, STOPS[-1])
    return lambda test, rounds: model.predict(test, num_iteration=rounds, raw_score=True)


def with_xgboost(parameters, rows, x, label="click", **columns):
    given = {name: rows[column].to_numpy() for name, column in columns.items()}
    model = xgboost.train(XGBOOST | parameters, xgboost.DMatrix(x, rows[label].to_numpy(), **given), STOPS[-1])
    return lambda test, rounds: model.inplace_predict(test, iteration_range=(0, rounds), predict_type="margin")


LAMBDARANK = partial(with_lightgbm, {"objective": "lambdarank"})
POSITION = (pl.col("slot") - 1).cast(pl.Int32)
UNBIASED = {"objective": "rank:ndcg", "lambdarank_unbiased": True, "lambdarank_pair_method": "topk"}
METHODS = {
    "LightGBM lambdarank on raw clicks": LAMBDARANK,
    "XGBoost `lambdarank_unbiased`": partial(
        with_xgboost, UNBIASED | {"lambdarank_num_pair_per_sample": 10, "eta": 0.3}, qid="impression_id"
    ),
    "LightGBM `position`, with its default of no L2 penalty": partial(
        with_lightgbm, {"objective": "lambdarank", "lambda_l2": 0}, position=POSITION
    ),
    "LightGBM `position`": partial(LAMBDARANK, position=POSITION),
    "LightGBM lambdarank from log `propensity`": partial(LAMBDARANK, init_score=pl.col("propensity").log()),
    "XGBoost Poisson on `label` and `weight`": partial(
        with_xgboost, {"objective": "count:poisson"}, label="label", weight="weight"
    ),
    OURS: partial(with_lightgbm, POISSON, label="label", weight="weight"),
    "The same with the true propensities": partial(
        with_lightgbm, POISSON, label=pl.col("click") / pl.col("true_propensity"), weight="true_propensity"
    ),
}


def ndcg(scores: np.ndarray, grades: np.ndarray) -> float:
    """Takes a row for each query."""
    gains, discounts = 2.0**grades - 1, 1 / np.log2(2 + np.arange(grades.shape[1]))
    found, ideal = (np.take_along_axis(gains, np.argsort(-by), 1) @ discounts for by in (scores, gains))
    return float(np.mean(found[ideal > 0] / ideal[ideal > 0]))


def results(seed: int, lists: int, shuffled_share: float, methods: list[str]) -> dict[str, float]:
    logs, test, features = featured(seed, lists=lists, shuffled_share=shuffled_share)
    rows, found = unskew.fit(logs).transform(logs), {}
    grades, unseen = test["grade"].to_numpy().reshape(-1, 10), test[features].to_numpy()
    for name in methods:
        predict = METHODS[name](rows, rows[features].to_numpy())
        scores = [predict(unseen, rounds).reshape(grades.shape) for rounds in STOPS]
        found[name] = ndcg(max(scores, key=lambda one: ndcg(one[::2], grades[::2]))[1::2], grades[1::2])
        print(seed, name, f"{found[name]:.4f}", file=sys.stderr, flush=True)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("methods", nargs="*", help="words of their names; all by default")
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--lists", type=int, default=40_000)
    parser.add_argument("--shuffled-share", type=float, default=0.1)
    given = parser.parse_args()
    chosen = [name for name in METHODS if name == OURS or any(word in name for word in given.methods or [""])]
    runs = pl.DataFrame([results(seed, given.lists, given.shuffled_share, chosen) for seed in range(given.seeds)])
    print("| Method | nDCG@10 | Against LightGBM Poisson, worst to best seed |\n|---|---|---|")
    for method in runs:
        gaps = method - runs[OURS]
        print(f"| {method.name} | {method.mean():.4f} | {gaps.min():+.4f} to {gaps.max():+.4f} |")

"""What calibration and the popularity policy gain and cost on MovieLens.

    python benchmarks/policies.py DATA

A random fifth of the ratings is held out. nDCG@10 has a held-out rating of 4 or more as relevant. KL is measured here,
against the exact genre mix of the films that the user rated in the rest, and not against the published profile.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import public_data

from unskew.offline.replay import replay
from unskew.schemas.settings import Settings
from unskew.serving.reader import Reader

DEPTH = 10
DISCOUNTS = 1 / np.log2(np.arange(2, DEPTH + 2))
CHOICES = {
    "none": {},
    "calibration": {"calibration": {}},
    **{f"calibration {strength}": {"calibration": {"strength": strength}} for strength in (0.2, 0.6, 0.8)},
    **{f"popularity {strength}": {"popularity": {"strength": strength}} for strength in (0.1, 0.3, 1)},
}


class Trial:
    """With `as_plays`, the service sees a play for each rating of 4 or more, as in Steck's paper, and no ratings."""

    def __init__(self, data: Path, as_plays: bool, seed: int = 0) -> None:
        frames = public_data.movielens(data)
        ratings, liked = frames["ratings"], pl.col("rating") >= 4
        held_out = np.random.default_rng(seed).random(ratings.height) < 0.2
        known = ratings.filter(~held_out)
        known = known.filter(liked).drop("rating") if as_plays else known
        self._genres = dict(frames["items"].select("item_id", "categories").iter_rows())
        self._seen, self._liked = (
            dict(frame.group_by("user_id").agg("item_id").iter_rows())
            for frame in (known, ratings.filter(held_out).filter(liked))
        )
        with tempfile.TemporaryDirectory() as out:
            replay({"items": frames["items"], "plays" if as_plays else "ratings": known}, Path(out), Settings())
            self._reader = Reader.open(out)

    def measure(self, policies: dict, every: int = 1) -> dict[str, float]:
        """Each user gets the top ten of all the films that they have not rated."""
        gains, divergences, shown = [], [], set()
        for user in sorted(self._liked.keys() & self._seen.keys())[::every]:
            items = [item.item_id for item in self._reader.top(user, DEPTH, policies, self._seen[user]).items]
            liked = set(self._liked[user])
            gains.append(DISCOUNTS @ [item in liked for item in items] / DISCOUNTS[: len(liked)].sum())
            own, listed = self._mix(self._seen[user]), self._mix(items)
            divergences.append(sum(p * np.log(p / (0.99 * listed.get(g, 0) + 0.01 * p)) for g, p in own.items()))
            shown.update(items)
        return {"ndcg": float(np.mean(gains)), "kl": float(np.mean(divergences)), "films": len(shown)}

    def _mix(self, items: list[str]) -> dict[str, float]:
        shares = Counter[str]()
        for genres in filter(None, map(self._genres.get, items)):
            shares.update(dict.fromkeys(genres, 1 / len(genres)))
        return {genre: share / shares.total() for genre, share in shares.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    print(public_data.CREDITS["movielens"])
    for as_plays in (True, False):
        trials = [
            Trial(arguments.data, as_plays, seed) for seed in range(1, arguments.seeds + 1)
        ]  # 0 chose the defaults
        for name, policies in CHOICES.items():
            ndcg, kl, films = pl.DataFrame([trial.measure(policies) for trial in trials]).mean().row(0)
            print(f"{'plays' if as_plays else 'ratings':8}{name:18} nDCG@10 {ndcg:.4f}  KL {kl:.3f}  films {films:.0f}")


if __name__ == "__main__":
    main()

"""Pairs of a user and an item to be scored, of which some may have the caller's `ranker_score` and `ranker`."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from unskew.schemas.formula import RankerScores


def by_ranker(pairs: pl.DataFrame) -> Iterator[tuple[np.ndarray, RankerScores | None]]:
    """The rows that have no `ranker_score`, and then those of each version with their scores."""
    rows, scored = pairs.select("ranker_score", "ranker").with_row_index(), pairs["ranker_score"].is_not_null()
    if not scored.all():
        yield rows["index"].filter(~scored).to_numpy(), None
    for (ranker,), some in rows.filter(scored).group_by("ranker"):
        yield some["index"].to_numpy(), RankerScores(some["ranker_score"].to_numpy(), ranker)

"""Public data sets as frames of events, by kind, under the contract's field names.

Each function takes the folder that holds the sets, in their publishers' own columns. Times are epoch milliseconds.
"""

from pathlib import Path

import numpy as np
import polars as pl

Frames = dict[str, pl.DataFrame]
START_MS = 1_700_000_000_000  # for the sets that have no dates
CREDITS = {
    "ranklens": "RankLens (Metarank)",
    "clara2": "CLARA 2 (NAVER)",
    "kuairand": "KuaiRand-Pure (Kuaishou; Gao et al. 2022)",
    "movietweetings": "MovieTweetings (Dooms, De Pessemier and Martens)",
    "movielens": "MovieLens (GroupLens; Harper and Konstan)",
    "coat": "Coat (Schnabel et al. 2016)",
}


def ranklens(folder: Path) -> Frames:
    """Every list was shown in random order, which the file does not say and `shuffled` does."""
    slots = pl.read_csv(folder / "ranklens/impressions.csv.gz").select(
        "position",
        "click",
        impression_id="ranking_id",
        timestamp="timestamp_ms",
        user_id="user",
        item_id=pl.col("item").cast(str),
    )
    frames = _lists_and_plays(slots)
    shuffled = pl.int_ranges(1, pl.col("item_ids").list.len() + 1).implode().over("impression_id")
    return frames | {"impressions": frames["impressions"].with_columns(shuffled=shuffled)}


def clara2_slots(folder: Path) -> pl.DataFrame:
    """A row for each slot, with its `relevance` grade. The times are not dates, so pages are a second apart."""
    return pl.read_csv(folder / "clara2/impressions.csv.gz").select(
        "position",
        "click",
        "relevance",
        impression_id=pl.col("serp_id").cast(str),
        timestamp=START_MS + 1000 * pl.col("serp_id").rank("dense").cast(pl.Int64),
        user_id=pl.col("session").cast(str),
        item_id=pl.format("{}:{}", "query", "url"),
        context=pl.col("query").cast(str),
    )


def clara2(folder: Path) -> Frames:
    """The query is the context, the session is the user, and a query's url is the item."""
    return _lists_and_plays(clara2_slots(folder), "context")


def kuairand(folder: Path) -> Frames:
    """Plays keep the column `is_like`, which the pipeline ignores."""
    plays = pl.read_csv(folder / "kuairand/views.csv.gz").select(
        "duration_ms",
        "is_like",
        timestamp="time_ms",
        user_id=pl.col("user_id").cast(str),
        item_id=pl.col("video_id").cast(str),
        played_ms="play_time_ms",
    )
    items = pl.read_csv(folder / "kuairand/videos.csv.gz", schema_overrides={"video_id": str, "tag": str}).select(
        item_id="video_id", duration_ms="video_duration", tags=pl.col("tag").str.split(",")
    )
    return {"plays": plays.sort("timestamp", maintain_order=True), "items": items}


def movietweetings(folder: Path) -> Frames:
    def fields(name: str, *columns: str) -> pl.DataFrame:
        lines = (folder / "movietweetings" / name).read_text(encoding="utf-8").splitlines()
        return pl.DataFrame([line.split("::") for line in lines], list(columns), orient="row")

    ratings = fields("ratings.dat", "user_id", "item_id", "rating", "timestamp")
    return _films(ratings, fields("movies.dat", "item_id", "title", "genres"))


def movielens(folder: Path) -> Frames:
    ratings, movies = (
        pl.read_csv(folder / "movielens" / name, infer_schema=False).rename({"movieId": "item_id"})
        for name in ("ratings.csv", "movies.csv")
    )
    return _films(ratings.rename({"userId": "user_id"}), movies)


def coat(folder: Path, seed: int = 0) -> Frames:
    """The self-selected ratings. They have no times, so they come in random order, an hour apart."""
    ratings = _matrix(folder / "coat/train.ascii").sample(fraction=1, shuffle=True, seed=seed)
    names = np.array((folder / "coat/item_features_map.txt").read_text(encoding="utf-8").split())
    tags = [names[row].tolist() for row in np.loadtxt(folder / "coat/item_features.ascii").astype(bool)]
    return {
        "ratings": ratings.with_columns(timestamp=START_MS + 3_600_000 * pl.int_range(pl.len())),
        "items": pl.DataFrame({"item_id": [str(number) for number in range(len(tags))], "tags": tags}),
    }


def coat_test(folder: Path) -> pl.DataFrame:
    """The ratings of randomly assigned items: for measuring. Those that are learnt must not be measured on."""
    return _matrix(folder / "coat/test.ascii")


def write(frames: Frames, folder: Path) -> None:
    """Writes the files that `unskew replay` and `unskew send` read."""
    folder.mkdir(parents=True, exist_ok=True)
    for kind, frame in frames.items():
        frame.write_ndjson(folder / f"{kind}.jsonl")


def _lists_and_plays(slots: pl.DataFrame, *by_list: str) -> Frames:
    slots = slots.sort("timestamp", "impression_id", "position")
    impressions = slots.group_by("impression_id", maintain_order=True).agg(
        pl.col("timestamp", "user_id", *by_list).first(), item_ids="item_id"
    )
    plays = slots.filter(pl.col("click") > 0).select("impression_id", "timestamp", "user_id", "item_id")
    return {"impressions": impressions, "plays": plays.with_columns(pl.col("timestamp") + 500)}


def _films(ratings: pl.DataFrame, movies: pl.DataFrame) -> Frames:
    ratings = ratings.with_columns(pl.col("rating").cast(pl.Float64), pl.col("timestamp").cast(pl.Int64) * 1000)
    known = ~pl.col("genres").is_in(["", "(no genres listed)"])
    return {
        "ratings": ratings.sort("timestamp", maintain_order=True),
        "items": movies.select("item_id", categories=pl.when(known).then(pl.col("genres").str.split("|"))),
    }


def _matrix(path: Path) -> pl.DataFrame:
    matrix = np.loadtxt(path)
    user, item = np.nonzero(matrix)
    return pl.DataFrame({"user_id": user.astype(str), "item_id": item.astype(str), "rating": matrix[user, item]})


def coat_with_assigned(folder: Path, seed: int = 0, share: float = 0.05) -> tuple[Frames, pl.DataFrame]:
    """The same with a share of the test ratings among them, marked `assigned`, and the rest of the test ratings."""
    frames, test = coat(folder, seed), coat_test(folder).sample(fraction=1, shuffle=True, seed=seed)
    count = round(share * test.height)
    ratings = pl.concat([frames["ratings"], test[:count].with_columns(assigned=True)], how="diagonal")
    ratings = ratings.sample(fraction=1, shuffle=True, seed=seed)
    return frames | {"ratings": ratings.with_columns(timestamp=START_MS + 3_600_000 * pl.int_range(pl.len()))}, test[
        count:
    ]

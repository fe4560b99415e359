"""Search logs for which the worth of a new ranker is known exactly."""

from functools import partial
from math import comb
from typing import NamedTuple

import numpy as np
import polars as pl

QUERIES, ITEMS = 2000, 8000
START, SPAN = 1_780_000_000_000, 14 * 86_400_000  # ms
SLOTS = np.arange(1, 11)
FALLING = SLOTS**-0.7
FOLDED = np.array([1, 0.8, 0.74, 0.7, 0.3, 0.34, 0.24, 0.2, 0.19, 0.36])


class Logged(NamedTuple):
    """The truths are ratios of expectations summed over all of the logged lists, shuffled ones included."""

    frame: pl.DataFrame
    lift: float
    value_lift: float | None
    shuffle_cost: float | None  # of a real shuffle of the slots named, even where a client undoes it


class Featured(NamedTuple):
    train: pl.DataFrame
    test: pl.DataFrame
    features: list[str]


class Behaviour(NamedTuple):
    """How people click. Each method takes `appeal`, the chance that a result attracts, as lists by slots."""

    curve: np.ndarray  # the chance of examining each slot of each list
    trust: np.ndarray | float  # the chance of clicking an examined result that does not attract
    leave: float  # the chance of leaving after a click; a cascade needs a falling curve and no trust

    def chances(self, appeal):
        chances = self.curve * (appeal + self.trust * (1 - appeal))
        if self.leave:
            chances[:, 1:] *= np.cumprod(1 - self.leave * appeal[:, :-1], axis=1)
        return chances

    def clicks(self, rng, appeal):
        if not self.leave:
            return rng.random(appeal.shape) < self.chances(appeal)
        clicks = (rng.random((len(appeal), 1)) < self.curve) & (rng.random(appeal.shape) < appeal)
        leaves = clicks & (rng.random(appeal.shape) < self.leave)
        return clicks & (leaves.cumsum(axis=1) == leaves)

    def shuffled_clicks(self, appeal, group):
        """Total expected clicks over every order of the slots in `group`. A cascade shuffles whole lists."""
        if not self.leave:
            return self.chances(np.where(group, appeal.mean(axis=1, where=group, keepdims=True), appeal)).sum()
        # The chance of staying past k random results is an elementary symmetric mean of the chances to stay.
        lists, width = appeal.shape
        sums = np.vstack([np.ones(lists), np.zeros((width, lists))])
        for stay in (1 - self.leave * appeal).T:
            sums[1:] += stay * sums[:-1]
        staying = sums.T / [comb(width, k) for k in range(width + 1)]
        return (self.curve * -np.diff(staying, axis=1)).sum() / self.leave


def take(values, order):
    return np.take_along_axis(values, order, axis=1)


def ranked(scores, movable):
    """The order that sorts each list's movable slots, which are adjacent, by falling score."""
    before = ~np.logical_or.accumulate(movable, axis=1)
    return np.where(movable, -scores, np.where(before, -np.inf, np.inf)).argsort(axis=1, kind="stable")


def draw(rng, weights, size):
    return rng.choice(len(weights), size, p=weights / weights.sum())


def flatten(columns, shown):
    return pl.DataFrame({name: np.broadcast_to(values, shown.shape)[shown] for name, values in columns.items()})


def search(
    seed,
    lists=60_000,
    shuffled_share=0.05,
    *,
    curves=(FALLING,),  # how examination falls; of two, `split` picks one for each list
    split=None,  # "surface" or "time"
    noise=0.45,  # the new ranker's error; production's is 1, as is the spread of relevance
    imitates=False,  # the new ranker is instead fitted to the raw clicks of an earlier log
    base=-1.7,  # the log odds that an average result attracts the keenest user
    shortest=None,
    advert=False,
    top=None,  # only this many slots are shuffled
    trust=0.0,
    leave=0.0,
    sorted_back=0.0,  # the share of lists marked as shuffled that are shown in production's order
    purchases=False,
):
    """Logs a fortnight of searches. Queries recur, and most of a ranker's error recurs with them."""
    rng = np.random.default_rng(seed)
    width = len(curves[0])
    slots = np.arange(1, width + 1)
    query = draw(rng, np.arange(10, QUERIES + 10) ** -0.7, lists)
    activity = rng.lognormal(0, 1.3, max(lists // 6, 1))
    user = draw(rng, activity, lists)
    keenness = 1 / (1 + rng.lognormal(-0.7, 0.9, len(activity)) / np.sqrt(activity))
    times = START + np.sort(rng.integers(SPAN, size=lists))
    layout = times >= START + SPAN // 2 if split == "time" else rng.random(lists) < (0.4 if split else 0)
    shown = slots <= rng.integers(shortest or width, width + 1, (QUERIES, 1))[query]
    pinned = (slots == 1) & advert
    movable = shown & ~pinned
    behaviour = Behaviour(np.array(curves)[layout.astype(int)] * shown, trust, leave)

    def normal():
        return 0.8 * rng.normal(size=(QUERIES, width))[query] + 0.6 * rng.normal(size=shown.shape)

    relevance = normal() - 1.5 * pinned
    production = relevance + normal()
    order = ranked(production, movable)  # from here on, columns are in production's order
    item = (rng.integers(ITEMS, size=(QUERIES, 1))[query] + order) % ITEMS + ITEMS * pinned
    new = take(relevance + noise * normal(), order)
    relevance, production = take(relevance, order), take(production, order)
    appeal = keenness[user, None] / (1 + np.exp(-base - relevance))
    if imitates:  # it learns raw click rates by the rank in production and, more weakly, by item
        earlier = behaviour.clicks(rng, appeal)
        by_item = (np.bincount(item.ravel(), earlier.ravel()) + 20 * earlier.mean()) / (np.bincount(item.ravel()) + 20)
        new = np.log((earlier.sum(axis=0) + 1) / lists) + 0.5 * np.log(by_item[item])

    group = movable & (slots <= (top or width))
    marked = rng.random(lists) < shuffled_share
    mixed = marked & (rng.random(lists) >= sorted_back)
    cost = 1 - behaviour.shuffled_clicks(appeal, group) / behaviour.chances(appeal).sum()
    order = ranked(rng.random((mixed.sum(), width)), group[mixed])
    for values in (item, new, relevance, production, appeal):  # and from here on, in the order shown
        values[mixed] = take(values[mixed], order)

    order = ranked(new, movable)
    before, after = behaviour.chances(appeal), behaviour.chances(take(appeal, order))
    click = behaviour.clicks(rng, appeal)
    columns = {"impression_id": np.arange(lists)[:, None], "slot": slots, "item_id": item, "click": click}
    columns |= {"user_id": user[:, None], "timestamp": times[:, None], "shuffled": marked[:, None]}
    columns |= {"ranker_score": production, "new_score": new} | ({"pinned": pinned} if advert else {})
    value_lift = None
    if purchases:
        price, buying = rng.lognormal(3.2, 0.9, 2 * ITEMS)[item], 0.3 / (1 + np.exp(1 - 0.6 * relevance))
        basket = rng.lognormal(-0.125, 0.5, shown.shape)  # its mean is 1
        columns["value"] = (click & (rng.random(shown.shape) < buying)) * price * basket
        value_lift = float((after * take(price * buying, order)).sum() / (before * price * buying).sum() - 1)
    frame = flatten(columns, shown)
    if split == "surface":
        frame = frame.with_columns(surface=pl.Series(["web", "app"]).gather(layout.repeat(shown.sum(axis=1)) * 1))
    if advert or top:
        frame = frame.with_columns(shuffled=pl.when("shuffled").then(pl.lit(str([slots[group[0]].tolist()]))))
    return Logged(frame, float(after.sum() / before.sum() - 1), value_lift, float(cost) if marked.any() else None)


def unshuffled(seed, lists=60_000, shuffled_share=0.05):
    """Shuffles nothing, whatever share is asked for."""
    return search(seed, lists, 0)


SERVICES = {
    "plain": partial(search, purchases=True),
    "worse": partial(search, noise=1.6),
    "equal": partial(search, noise=1.0),  # as good as production, so it gains only what the shuffled lists lost
    "imitator": partial(search, imitates=True),
    "no_bias": partial(search, curves=[np.ones(10)]),
    "sparse": partial(search, base=-3.4),
    "varying_length": partial(search, curves=[np.arange(1, 31) ** -0.7], shortest=3),
    "two_surfaces": partial(search, curves=[SLOTS**-0.4, 0.8 * SLOTS**-1.2], split="surface"),
    "pinned_advert": partial(search, advert=True),
    "top_five": partial(search, top=5),
    "fold": partial(search, curves=[FOLDED]),
    "cascade": partial(search, curves=[0.88 ** (SLOTS - 1)], leave=0.7),
    "trust": partial(search, trust=0.2 / SLOTS),
    "layout_change": partial(search, curves=[1 / SLOTS, 0.75 ** ((SLOTS - 1) // 3)], split="time"),
    "sorted_back": partial(search, sorted_back=0.5),
    "unshuffled": unshuffled,
}


def featured(seed, queries=2000, lists=40_000, shuffled_share=0.1):
    """A learning-to-rank world of ten documents a query. The test set has as many queries again, all unseen."""
    rng = np.random.default_rng(seed)
    x = 0.9 * rng.normal(size=(20, 2 * queries, 10)) + 0.45 * rng.normal(size=(20, 2 * queries, 1))
    x[12:16] = 0.7 * x[:4] + 0.7 * x[12:16]  # four echo others, and the last four say nothing of the grade
    merit = 0.6 * x[0] + np.tanh(2 * x[1]) + 0.6 * x[2] * x[3] + 0.7 * np.sin(2 * x[4]) - 0.6 * np.abs(x[5])
    merit += 0.9 * ((x[6] > 0) & (x[7] > 0)) + 0.6 * np.maximum(x[8], x[9]) + 0.3 * (x[10] - x[11])
    merit += 0.7 * rng.normal(size=merit.shape)
    grade = np.digitize(merit, np.quantile(merit, [0.45, 0.75, 0.9, 0.97]))
    features = {f"f{index}": values.astype(np.float32) for index, values in enumerate(x)}

    query = rng.integers(queries, size=(lists, 1))
    scores = (x[0] + 0.6 * x[13] + 0.7 * x[16])[query[:, 0]] + 0.2 * rng.normal(size=(lists, 10))
    shuffled = rng.random((lists, 1)) < shuffled_share
    document = 10 * query + np.where(shuffled, rng.random(scores.shape), -scores).argsort(axis=1)
    click = rng.random(scores.shape) < FALLING * (0.05 + 0.9 * (2 ** grade.take(document) - 1) / 15)
    train = {"impression_id": np.arange(lists)[:, None], "slot": SLOTS, "item_id": document, "click": click}
    train |= {"shuffled": shuffled, "true_propensity": FALLING}
    train |= {name: values.take(document) for name, values in features.items()}
    unseen = np.broadcast_to(np.arange(2 * queries)[:, None] >= queries, grade.shape)
    test = {"impression_id": lists + np.arange(-queries, queries)[:, None], "grade": grade} | features
    return Featured(flatten(train, np.ones_like(click)), flatten(test, unseen), list(features))

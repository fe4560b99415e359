"""The users and items, and what each user really thinks of each item.

Users and items are numbered from 0, and named `u0` and `i0` in events. Methods take arrays of numbers that
broadcast together, so no user × item matrix is ever needed.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import expit, ndtr

from unskew.evaluation.scenario import Scenario

Array = NDArray[Any]
FACTORS = 6
CATEGORIES = ("pop", "rock", "jazz", "folk", "metal", "techno", "classical", "rap")
TAGS = 24
MEAN_RATING = 3.4
TYPICAL_DURATION_MS = 120_000


@dataclass(frozen=True)
class Users:
    taste: Array
    eagerness: Array  # log-odds of a click, whatever the item
    generosity: Array  # stars above the usual rating, whatever the item
    activity: Array  # share of the traffic
    country: Array
    susceptibility: Array  # multiplies the anchoring dial
    sensitivity: Array  # multiplies the summary weights
    bot: Array


@dataclass(frozen=True)
class Items:
    traits: Array
    allure: Array  # log-odds of a click, whoever the user
    quality: Array
    fame: Array  # log of how readily it comes to a rater's mind
    category: Array
    tags: Array
    duration_ms: Array
    country: Array
    valence: Array
    clickbait: Array
    featured: Array  # the most alluring tenth
    flagged: Array


@dataclass(frozen=True)
class World:
    scenario: Scenario
    users: Users
    items: Items

    @classmethod
    def create(cls, scenario: Scenario) -> World:
        return cls(scenario, _draw_users(scenario), _draw_items(scenario))

    @cached_property
    def user_ids(self) -> pl.Series:
        return numbered("u", self.scenario.users)

    @cached_property
    def item_ids(self) -> pl.Series:
        return numbered("i", self.scenario.items)

    def affinity(self, user: Array, item: Array) -> Array:
        """The personal part of every preference, with a standard deviation near 1."""
        return np.asarray(np.einsum("...f,...f->...", self.users.taste.take(user, 0), self.items.traits.take(item, 0)))

    def appeal_logit(self, user: Array, item: Array) -> Array:
        eagerness = self.scenario.click_logit + self.users.eagerness[user]
        logit: Array = eagerness + self.items.allure[item] + self.affinity(user, item)
        if self.scenario.homophily and self.scenario.countries:
            logit += self.scenario.homophily * (self.users.country[user] == self.items.country[item])
        return logit

    def enjoyment(self, user: Array, item: Array) -> Array:
        """The mean of log watch time, before duration and playlists have their say."""
        return np.asarray(0.4 * self.items.quality[item] + 0.3 * self.affinity(user, item))

    def appeal(self, user: Array, item: Array) -> Array:
        """The chance of a play once the slot is examined."""
        return np.asarray(expit(self.appeal_logit(user, item)))

    def satisfaction(self, user: Array, item: Array) -> Array:
        """From 0 to 1: about the share of all users' plays of random items that this play would outlast."""
        return np.asarray(ndtr(self.enjoyment(user, item)))

    def rating(self, user: Array, item: Array) -> Array:
        """The expected rating, with no mood, anchor or crowd."""
        return np.asarray(self.mean_rating(item) + self.users.generosity[user] + 0.3 * self.affinity(user, item))

    def mean_rating(self, item: Array) -> Array:
        return np.asarray(MEAN_RATING + 0.5 * self.items.quality[item])

    def draw_users(self, count: int, random: np.random.Generator) -> Array:
        return random.choice(self.scenario.users, count, p=self.users.activity)

    def draw_times(self, count: int, random: np.random.Generator) -> Array:
        """Sorted times, which stop early enough for the plays that follow them to be over by the end."""
        return np.sort(random.integers(self.scenario.start_ms, self.scenario.end_ms - 600_000, count))

    def catalogue(self) -> pl.DataFrame:
        items, count = self.items, self.scenario.items
        flags = pl.Series([[], ["flagged"], ["featured"], ["flagged", "featured"]], dtype=pl.List(pl.String))
        frame = pl.DataFrame(
            {
                "item_id": self.item_ids,
                "timestamp": np.full(count, self.scenario.start_ms),
                "duration_ms": items.duration_ms,
                "categories": as_lists(pl.Series(CATEGORIES).gather(items.category), 1),
                "tags": as_lists(numbered("tag", TAGS).gather(items.tags.ravel()), 2),
                "flags": flags.gather(items.flagged + 2 * items.featured),
                "attributes": pl.DataFrame({"valence": items.valence}).to_struct(),
            }
        )
        return frame.with_columns(self.country_column("country", items.country))

    def country_column(self, name: str, country: Array) -> list[pl.Series]:
        """That column, or none where the service logs no countries."""
        return [pl.Series(name, self.scenario.countries).gather(country)] if self.scenario.countries else []


def numbered(prefix: str, count: int) -> pl.Series:
    return pl.select(pl.lit(prefix) + pl.int_range(count).cast(pl.String)).to_series()


def as_lists(flat: pl.Series, width: int) -> pl.Series:
    if flat.is_empty():
        return pl.Series(dtype=pl.List(flat.dtype))
    return flat.reshape((-1, width)).arr.to_list()


def _draw_countries(scenario: Scenario, count: int, random: np.random.Generator) -> Array:
    sizes = 1 / np.arange(1, max(len(scenario.countries), 1) + 1)
    return random.choice(len(sizes), count, p=sizes / sizes.sum())


def _draw_users(scenario: Scenario) -> Users:
    random, count = scenario.random("users"), scenario.users
    bot = random.random(count) < scenario.bots
    activity = np.exp(scenario.activity_skew * random.standard_normal(count)) * np.where(bot, 10, 1)
    return Users(
        taste=random.standard_normal((count, FACTORS), np.float32),
        eagerness=0.3 * random.standard_normal(count, np.float32),
        generosity=0.35 * random.standard_normal(count),
        activity=activity / activity.sum(),
        country=_draw_countries(scenario, count, random),
        susceptibility=1 + scenario.anchoring_spread * random.uniform(-1, 1, count),
        sensitivity=1 + scenario.summary_spread * random.uniform(-1, 1, count),
        bot=bot,
    )


def _draw_items(scenario: Scenario) -> Items:
    random, count = scenario.random("items"), scenario.items
    category = random.integers(len(CATEGORIES), size=count)
    tags = random.integers(TAGS // 2, size=(count, 2)) + np.array([0, TAGS // 2])
    # Categories and tags say something of an item, so that a prior for new items has something to find.
    style = random.standard_normal((len(CATEGORIES), FACTORS))[category]
    traits = (0.6 * style + 0.8 * random.standard_normal((count, FACTORS))) / np.sqrt(FACTORS)
    described = random.standard_normal(len(CATEGORIES))[category] + random.standard_normal(TAGS)[tags].sum(axis=1)
    quality = 0.35 * described + 0.8 * random.standard_normal(count)
    quality -= quality.mean()
    allure = 0.55 * quality + 0.4 * random.standard_normal(count)
    clickbait = random.permutation(count) < round(scenario.clickbait * count)
    allure = np.where(clickbait, 2.2 + 0.2 * allure, allure)
    return Items(
        traits=traits.astype(np.float32),
        allure=allure.astype(np.float32),
        quality=np.where(clickbait, -3.5 + 0.2 * quality, quality),
        fame=0.6 * quality + 0.8 * random.standard_normal(count),
        category=category,
        tags=tags,
        duration_ms=(TYPICAL_DURATION_MS * np.exp(0.8 * random.standard_normal(count))).astype(np.int64),
        country=_draw_countries(scenario, count, random),
        valence=random.random(count).round(3),
        clickbait=clickbait,
        featured=allure > np.quantile(allure, 0.9),
        flagged=random.random(count) < 0.05,
    )

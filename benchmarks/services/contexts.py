"""Services whose lists have a `context`, which declares that everyone is shown the same."""

import numpy as np

from .clicks import FALLING, FLAT, logged
from .ranker import rank, top
from .service import ids, service
from .world import DAY, DAYS, END, EVENTS, HOUR, START, World, sigmoid

CHARTS, ENTRIES = 20, 12


def chart_visits(rng, size):
    world = World(rng, items=CHARTS * ENTRIES, base=-1.8)
    users, times = world.visits(EVENTS * size)
    chart = rng.integers(0, CHARTS, len(users))
    return world, users, times, chart[:, None] * ENTRIES + np.arange(ENTRIES)


def named_by_chart(lists):
    lists.fields["context"] = ids("chart ", lists.items[:, 0] // ENTRIES)
    return lists


@service
def charts(rng, size):
    """A control: twenty charts are reordered each day, for reasons that have nothing to do with appeal."""
    world, users, times, entries = chart_visits(rng, size)
    standing = world.quality + rng.normal(0, 0.6, (DAYS, world.items))
    belief = standing[(times[:, None] - START) // DAY, entries]
    lists = top(world, users, times, entries, world.liking(users[:, None], entries), belief)
    return logged(named_by_chart(lists), FALLING, identifiable=True)


@service
def trending_charts(rng, size):
    """Items of one age come into fashion and fall out of it, and each day's chart follows.

    Breaks the assumption that an item moves for reasons other than its appeal. Allowing for age does not help.
    """
    world, users, times, entries = chart_visits(rng, size)
    period, phase = rng.uniform(8, 30, world.items), rng.random(world.items)
    fashion = 0.9 * np.sin(2 * np.pi * (np.arange(DAYS)[:, None] / period + phase))
    standing = world.quality + fashion + rng.normal(0, 0.1, fashion.shape)
    day = (times[:, None] - START) // DAY
    liking = world.liking(users[:, None], entries) + fashion[day, entries]
    lists = named_by_chart(top(world, users, times, entries, liking, standing[day, entries]))
    return logged(lists, FALLING, identifiable=False, value=lambda u, i: sigmoid(world.liking(u, i) + fashion[-1, i]))


@service
def personalised_search(rng, size):
    """The query is logged as the `context`, though results are personalised. The curve is flat.

    Breaks the promise that a context makes: an item stands high for those who like it.
    """
    world, users, times, results = chart_visits(rng, size)
    return logged(named_by_chart(rank(world, users, times, results)), FLAT, identifiable=False)


def front_page(rng, size, curve):
    world = World(rng, items=DAYS * 12 + 20, base=-1.0)
    gap = 2 * HOUR
    world.born = START + (np.arange(world.items) - 20) * gap + rng.integers(0, gap, world.items)
    world.gone = world.born + 20 * gap
    users, times = world.visits(EVENTS * size)
    edition = (times - START) // HOUR
    newest = np.searchsorted(world.born, START + edition * HOUR, side="right") - 1
    stories = newest[:, None] - np.arange(18)

    def liking(users, stories, time):
        return world.liking(users, stories) - (time - world.born[stories]) / (10 * HOUR)

    standing = world.quality[stories] + (world.born[stories] - START) / (10 * HOUR)
    belief = standing - edition[:, None] / 10 + rng.normal(0, 0.25, (DAYS * 24, 18))[edition]
    lists = top(world, users, times, stories, liking(users[:, None], stories, times[:, None]), belief)
    lists.fields["context"] = np.full(len(lists), "front page")
    return logged(lists, curve, identifiable=True, value=lambda users, stories: sigmoid(liking(users, stories, END)))


@service
def ageing_news(rng, size):
    """A front page is reordered every hour. Stories lose appeal with age, and sink.

    Breaks the assumption that an item appeals equally whenever it is shown. Stories of one age can still be compared.
    """
    return front_page(rng, size, FALLING)


@service
def ageing_news_flat(rng, size):
    """As `ageing_news`, with no position bias."""
    return front_page(rng, size, FLAT)

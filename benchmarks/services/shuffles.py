"""Services that shuffle some lists, or say that they do."""

import numpy as np

from .clicks import FALLING, FLAT, logged
from .ranker import personalised, rank
from .service import service
from .world import DAY, DAYS, START, World


@service
def sparse(rng, size):
    """Most users come once or twice, items come and go, and 2% of slots are clicked. 1% of lists are shuffled.

    Breaks the assumption that a user's or an item's appeal can be learnt from its own clicks.
    """
    world = World(rng, users=round(50_000 * size), items=10_000, base=-4.35)
    world.activity = rng.lognormal(0, 1.2, world.users)
    world.exposure = 1 / (3 + rng.permutation(world.items))
    born = rng.integers(-14, DAYS, world.items)
    world.born = START + np.maximum(born, 0) * DAY
    world.gone = START + np.maximum(born + rng.integers(5, 22, world.items), 1) * DAY
    users, times = world.visits(150_000 * size)
    lists = rank(world, users, times, world.candidates(times, 40))
    return logged(lists.shuffle(0.01), FALLING, identifiable=True)


@service
def shuffled(rng, size):
    """A control: 5% of lists are shuffled, as the log says."""
    return logged(personalised(World(rng), size).shuffle(0.05), FALLING, identifiable=True)


@service
def shuffled_flat(rng, size):
    """A control with 5% shuffled and no position bias. Breaks the assumption that attention falls."""
    return logged(personalised(World(rng), size).shuffle(0.05), FLAT, identifiable=True)


@service
def shuffled_rising_end(rng, size):
    """A control with 5% shuffled, where the eye rests on the last slot. Breaks the assumption of a monotone curve."""
    return logged(personalised(World(rng), size).shuffle(0.05), np.append(FALLING[:-1], 0.4), identifiable=True)


def half_sorted_back(rng, size):
    lists = personalised(World(rng), size).shuffle(0.1)
    return lists.sort(lists.scores, lists.some(0.5))


@service
def sorted_back(rng, size):
    """10% of lists say `shuffled`, but one client sorts half of them by score again. The flag is not to be trusted."""
    return logged(half_sorted_back(rng, size), FALLING, identifiable=False)


@service
def sorted_back_scored(rng, size):
    """As `sorted_back`, with scores that give the sorted lists away."""
    return logged(half_sorted_back(rng, size), FALLING, identifiable=True, scored=True)


@service
def shuffled_when_unsure(rng, size):
    """The service shuffles only where its best score is low, since little is lost there.

    Each shuffle is valid. Breaks the assumption that shuffled lists are a fair sample of all lists.
    """
    lists = personalised(World(rng), size)
    unsure = lists.scores[:, 0] < np.quantile(lists.scores[:, 0], 0.3)
    return logged(lists.shuffle(unsure & lists.some(0.4)), FALLING, identifiable=True)


@service
def trust(rng, size):
    """Users click high slots on trust, whatever they hold. 5% of lists are shuffled.

    Breaks the assumption that clicks are proportional to appeal. The curve is the slope on appeal.
    """
    slots = np.arange(1, 11)
    lists = personalised(World(rng), size).shuffle(0.05)
    return logged(lists, 0.8 * slots**-0.57, identifiable=True, trust=0.2 * slots**-1.5)

"""Services with ratings, in which anchoring and conformity are real, or only seem to be."""

import numpy as np

from .service import service
from .sittings import Sittings, anchored_points, beside_running_mean, beside_sample_mean, points, rated, summaries
from .world import DAY, END, START


def in_order(sittings, anchoring=0.0):
    return rated(sittings, anchored_points(sittings, anchoring), anchoring=anchoring)


@service
def series(rng, size):
    """Episodes are rated in order, with no anchoring. Breaks the assumption that successive items are unrelated."""
    return in_order(Sittings(rng, size).with_series(0.7))


@service
def onboarding(rng, size):
    """Users rate down screens sorted by popularity, with no anchoring.

    Breaks the assumption that the previous item's quality says nothing of the next one's.
    """
    sittings = Sittings(rng, size)
    return in_order(sittings.sort(sittings.fame[sittings.items]))


@service
def favourites_first(rng, size):
    """People type in their favourites first, with no anchoring. The order depends on the very opinions being given."""
    sittings = Sittings(rng, size)
    return in_order(sittings.sort(sittings.honest() + rng.normal(0, 0.8, sittings.items.shape)))


@service
def anchored(rng, size):
    """A control: anchoring of 0.2, beside moods that lift or lower a whole sitting and are no anchoring."""
    return in_order(Sittings(rng, size).with_moods(), anchoring=0.2)


@service
def anchored_with_series(rng, size):
    """As `anchored`, but a third of sittings are series, which make the anchoring look stronger."""
    return in_order(Sittings(rng, size).with_moods().with_series(1 / 3), anchoring=0.2)


@service
def rated_by_taste(rng, size):
    """People rate what they expect to like, but for 4% of ratings, which are `assigned` at random.

    Breaks the assumption that popularity and activity explain which ratings are missing.
    """
    sittings = Sittings(rng, size, choosiness=1.2, assigned=0.04)
    return rated(sittings, points(sittings.honest()), assigned=sittings.assigned.ravel())


@service
def conforming(rng, size):
    """A control: ratings move 0.3 of the way to the item's running mean, which wanders by chance alone."""
    sittings = Sittings(rng, size)
    ratings, summary = beside_running_mean(sittings, conformity=0.3)
    return rated(sittings, ratings, conformity=0.3, summary=summary)


@service
def changing_quality(rng, size):
    """Items get better or worse, as apps and restaurants do, and a mean of recent ratings follows. Nobody conforms.

    Breaks the assumption that the displayed mean changes while the item does not.
    """
    sittings = Sittings(rng, size)
    change = rng.normal(0, 2.0, sittings.world.items)
    sittings.world.quality -= change / 2
    sittings.whim += change[sittings.items] * (sittings.times - START) / (END - START)
    ratings, summary = beside_running_mean(sittings, conformity=0.0, memory=0.85)
    sittings.world.quality += change  # regret is judged on the last day
    return rated(sittings, ratings, summary=summary)


@service
def mean_of_similar_users(rng, size):
    """The displayed mean is that of eight users with the same taste. Nobody conforms.

    Breaks the assumption that, for one item, the displayed mean says nothing of the user's own opinion.
    """
    sittings = Sittings(rng, size)
    liking = sittings.world.liking(sittings.users, sittings.items).reshape(-1, 1)
    theirs = points(liking + rng.normal(0, 0.9, (len(liking), 8)))
    sums = (theirs[..., None] ** np.arange(4)).sum(axis=1)
    return rated(sittings, points(sittings.honest()), summary=summaries(sums, "similar"))


@service
def conforming_to_samples(rng, size):
    """A control: each rating moves 0.3 of the way to the mean of five others of the item, drawn afresh at random."""
    sittings = Sittings(rng, size)
    ratings, summary = beside_sample_mean(sittings, conformity=0.3)
    return rated(sittings, ratings, conformity=0.3, summary=summary)


@service
def items_in_fashion(rng, size):
    """Nobody conforms, but items rise and fall widely every 6 to 10 days, and a mean of recent ratings follows."""
    sittings = Sittings(rng, size, on_offer=150)
    world = sittings.world
    period, phase = rng.uniform(6, 10, world.items) * DAY, rng.random(world.items)

    def fashion(times, items=slice(None)):
        return 1.5 * np.sin(2 * np.pi * ((times - START) / period[items] + phase[items]))

    world.quality += fashion(START)
    sittings.whim += fashion(sittings.times, sittings.items) - fashion(START, sittings.items)
    ratings, summary = beside_running_mean(sittings, conformity=0.0, memory=0.3)
    world.quality += fashion(END) - fashion(START)  # regret is judged on the last day
    return rated(sittings, ratings, summary=summary)

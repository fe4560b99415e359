"""Services that never shuffle, so that only their rankers' scores and changes of mind can speak of position."""

import numpy as np

from .clicks import FALLING, FLAT, logged
from .ranker import personalised, rank
from .service import best_first, service, take
from .world import DAY, EVENTS, HOUR, START, World, sigmoid


@service
def scored(rng, size):
    """A control: lists are in the order of their logged scores, which hold all that the ranker knows."""
    return logged(personalised(World(rng), size), FALLING, identifiable=True, scored=True)


def returning(world, size):
    """Visits in which each user meets the same 14 candidates."""
    users, times = world.visits(EVENTS * size)
    shelves = best_first(world.rng.random((world.users, world.items)))[:, :14]
    return users, times, shelves[users]


def with_intent(rng, size, scored, curve):
    world = World(rng)
    users, times, candidates = returning(world, size)
    genre = rng.integers(0, 8, world.items)[candidates]
    seen, unseen = (take(rng.normal(0, 0.7, (len(users), 8)), genre) for _ in range(2))
    lists = rank(world, users, times, candidates, seen, unseen)

    def over_all_intents(users, items):
        points, weights = np.polynomial.hermite_e.hermegauss(9)
        return sigmoid(world.liking(users, items)[..., None] + 0.7 * 2**0.5 * points) @ weights / weights.sum()

    return logged(lists, curve, identifiable=scored, scored=scored, value=over_all_intents)


@service
def changing_intent(rng, size):
    """Users return to the same candidates in the mood for another genre, and the ranker sees half of that.

    The curve is flat. Breaks the assumption that an item appeals to a user equally in whichever slot it turns up.
    """
    return with_intent(rng, size, scored=False, curve=FLAT)


@service
def changing_intent_scored(rng, size):
    """As `changing_intent`, with a falling curve and true scores, which separate slot from intent."""
    return with_intent(rng, size, scored=True, curve=FALLING)


def with_pick(rng, size, marked):
    world = World(rng)
    picks = np.arange(28)
    world.exposure[picks] = 0
    world.overlooked[picks] += 1.3
    lists = personalised(world, size)
    return lists.put_first(lists.some(0.6), picks[(lists.times - START) // DAY], marked)


@service
def pinned_pick(rng, size):
    """After scoring, the editor's pick of the day goes on top of 60% of lists, unmarked. It is better than its score.

    Breaks the assumption that items with equal scores appeal equally in every slot.
    """
    return logged(with_pick(rng, size, marked=False), FALLING, identifiable=True, scored=True)


@service
def pinned_pick_flat(rng, size):
    """As `pinned_pick`, with no position bias."""
    return logged(with_pick(rng, size, marked=False), FLAT, identifiable=True, scored=True)


@service
def pinned_marked(rng, size):
    """As `pinned_pick`, but the log says which slots are `pinned`."""
    return logged(with_pick(rng, size, marked=True), FALLING, identifiable=True, scored=True)


@service
def hidden_boost(rng, size):
    """A second stage lifts what friends just played, which truly appeals more. The first stage's scores are logged.

    Breaks the assumption that the scores hold all that decided the order, in every slot and not only the first.
    """
    world = World(rng)
    users, times = world.visits(EVENTS * size)
    candidates = world.candidates(times)
    buzz = rng.normal(0, 0.5, candidates.shape)
    lists = rank(world, users, times, candidates, unseen=buzz, boost=buzz)
    return logged(lists, FALLING, identifiable=False, scored=True)


@service
def rescaled_scores(rng, size):
    """Each list's scores are logged as shares of its best score, so slot 1 always scores 1.

    They are in perfect order. Breaks the assumption that a score means the same in every list.
    """
    lists = personalised(World(rng), size)
    lists.scores = lists.scores / lists.scores[:, :1]
    return logged(lists, FALLING, identifiable=False, scored=True)


@service
def diversified(rng, size):
    """A re-ranker pushes down the second and later items of a genre, which do bore users. The scores do not say so.

    Breaks the assumption that an item's appeal does not depend on what stands above it.
    """
    world = World(rng)
    lists = personalised(world, size)
    genre = rng.integers(0, 5, world.items)[lists.items]
    earlier = np.tril(genre[:, :, None] == genre[:, None, :], -1).sum(axis=2)
    lists.appeal *= 0.7**earlier
    return logged(lists.sort(lists.scores * 0.6**earlier), FALLING, identifiable=False, scored=True)


def two_rankers(world, size, second_serves, knows):
    users, times, candidates = returning(world, size)
    second = second_serves(times)
    leaning = np.where(second, 0.5, -0.5)[:, None] * world.rng.normal(0, 1, world.items)[candidates]
    lists = rank(world, users, times, candidates, **{"seen" if knows else "boost": leaning})
    lists.fields["ranker"] = np.where(second, "b", "a")
    return lists


@service
def rankers_at_random(rng, size):
    """A control: a coin gives each visit to one of two rankers, which disagree for no good reason."""
    lists = two_rankers(World(rng), size, lambda times: rng.random(len(times)) < 0.5, knows=False)
    return logged(lists, FALLING, identifiable=True)


@service
def rankers_take_turns(rng, size):
    """One ranker serves by day and one by night, and each favours what people then want. The curve is flat.

    Breaks the assumption that several rankers serve the same traffic.
    """
    lists = two_rankers(World(rng), size, lambda times: (times - START) % DAY >= 12 * HOUR, knows=True)
    return logged(lists, FLAT, identifiable=False)

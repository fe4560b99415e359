"""Services whose ranker's scores are not what a re-ranker might take them for."""

import numpy as np

from .production import reranked, served, visited
from .service import best_first
from .world import EVENTS, World, sigmoid


def usual(rng, size):
    return visited(World(rng), EVENTS * size)


def as_points(belief):
    return 500 + 80 * belief


@reranked
def perfect_ranker(rng, size):
    """The scores are all but the truth. Breaks the assumption that there is something to add."""
    visits = usual(rng, size)
    return served(visits, sigmoid(visits.belief(on_items=0, on_taste=0, noise=0.05)))


@reranked
def useless_ranker(rng, size):
    """The scores are noise. Breaks the assumption that they are worth keeping."""
    visits = usual(rng, size)
    return served(visits, sigmoid(rng.normal(visits.world.base, 1, visits.items.shape)))


@reranked
def heavy_tailed_scores(rng, size):
    """The scores are the exponential of the belief, in millions. Breaks the assumption that they enter linearly."""
    visits = usual(rng, size)
    return served(visits, 1e7 * np.exp(visits.belief()))


@reranked
def scores_per_list(rng, size):
    """Each visit's scores have their own offset and scale, as a pairwise ranker's do.

    Breaks the assumption that a score means the same in every list.
    """
    visits = usual(rng, size)
    each = (len(visits.users), 1)
    return served(visits, rng.normal(0, 5, each) + rng.lognormal(0, 0.7, each) * (visits.belief() - visits.world.base))


@reranked
def ranks_as_scores(rng, size):
    """The scores are 50, 49, 48 and so on. Breaks the assumption that they say more than the slot does."""
    visits = usual(rng, size)
    return served(visits, 50.0 - np.argsort(best_first(visits.belief()), axis=1))


def second_version(visits, serves):
    scores = np.where(serves[:, None], as_points(visits.belief()), sigmoid(visits.belief()))
    return served(visits, scores, np.where(serves, "v2", "v1"))


@reranked
def two_versions(rng, size):
    """An A/B test gives half of the users to a version with other errors, which scores in points and not chances.

    Breaks the assumption that one scale, and one correction for each item, fit all lists.
    """
    visits = usual(rng, size)
    return second_version(visits, visits.users % 2 == 1)


@reranked
def new_version(rng, size):
    """A version with other errors and another scale serves the last 2% of lists, and the requests.

    Breaks the assumption that the log speaks of the ranker that is now serving.
    """
    visits = usual(rng, size)
    return second_version(visits, visits.last(0.02))


@reranked
def silent_rescale(rng, size):
    """Half way, chances give way to points under the same name. Breaks the assumption that a version has one scale."""
    visits = usual(rng, size)
    belief = visits.belief()
    return served(visits, np.where(visits.last(0.5)[:, None], as_points(belief), sigmoid(belief)))


@reranked
def silently_mended(rng, size):
    """For the last 10% of lists the ranker has lost its errors on items, with the same name and scale.

    Breaks the assumption that a version's errors last: the corrections that were learnt now do harm.
    """
    visits = usual(rng, size)
    errors = rng.normal(0, 0.9, visits.world.items)[visits.items]
    return served(visits, sigmoid(visits.belief(on_items=0) + errors * ~visits.last(0.1)[:, None]))


@reranked
def unnamed_ranker(rng, size):
    """The log has scores but no `ranker`. Breaks the assumption that scores come with a version."""
    visits = usual(rng, size)
    return served(visits, sigmoid(visits.belief()), ranker=None)

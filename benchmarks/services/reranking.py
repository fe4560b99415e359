"""Services whose ranker's scores are there to be improved on: three controls, then traps in the traffic and pages."""

import numpy as np

from .layouts import ROWS, SURFACES
from .production import CANDIDATES, LOGGED, NOW, Visits, arrivals, distinct, mean_appeal, reranked, served, visited
from .service import take
from .world import DAY, DAYS, END, EVENTS, HOUR, START, World, sigmoid


def come_and_go(world):
    born = world.rng.integers(-14, DAYS, world.items)
    world.born = START + np.maximum(born, 0) * DAY
    world.gone = START + np.maximum(born + world.rng.integers(5, 22, world.items), 1) * DAY
    return world


@reranked
def sparse(rng, size):
    """A control: most users come once or twice, items come and go, and 2% of slots are clicked. 1% is shuffled."""
    world = come_and_go(World(rng, users=round(50_000 * size), items=10_000, base=-4.15))
    world.activity = rng.lognormal(0, 1.2, world.users)
    world.exposure = 1 / (3 + rng.permutation(world.items))
    visits = visited(world, 150_000 * size)
    return served(visits, sigmoid(visits.belief()), shuffled=0.01)


@reranked
def changing_intent(rng, size):
    """A control: each visit is in the mood for other genres, and the ranker sees most of that."""
    world, seen, unseen = World(rng, base=-2.8), 1.0, 0.3
    visits = visited(world, EVENTS * size)
    genre, moods = rng.integers(0, 8, world.items)[visits.items], (len(visits.users), 8)
    visits.liking += take(rng.normal(0, seen, moods), genre)
    scores = sigmoid(visits.belief(on_items=1.05, noise=0.5))
    visits.liking += take(rng.normal(0, unseen, moods), genre)
    return served(visits, scores, item_appeal=mean_appeal(world, intent=np.hypot(seen, unseen)))


@reranked
def dense(rng, size):
    """A control: 1,500 users see a hundred lists each, out of 400 items."""
    visits = visited(World(rng, users=1500), 150_000 * size)
    return served(visits, sigmoid(visits.belief()))


@reranked
def never_shuffled(rng, size):
    """No list is shuffled. Breaks the assumption that the curve is known, so that slot and score can be told apart."""
    visits = visited(World(rng), EVENTS * size)
    return served(visits, sigmoid(visits.belief()), shuffled=0)


@reranked
def ageing_news(rng, size):
    """A story comes out every hour and loses appeal with age. The ranker counts age in whole days, and too lightly.

    The candidates are the latest 40, stale ones too. Breaks the assumption that an item's past clicks tell its appeal.
    """
    world, fading = World(rng, items=DAYS * 24 + CANDIDATES, base=-1.2), 12 * HOUR
    world.born = START + (np.arange(world.items) - CANDIDATES) * HOUR + rng.integers(0, HOUR, world.items)
    world.gone[:-CANDIDATES] = world.born[CANDIDATES:]
    users, times = arrivals(world, EVENTS * size)
    newest = np.searchsorted(world.born, times, side="right") - 1
    visits = Visits.of(world, users, times, newest[:, None] - np.arange(CANDIDATES))
    age = times[:, None] - world.born[visits.items]
    scores = sigmoid(visits.belief() - 0.7 * (age // DAY))
    visits.liking -= age / fading
    return served(visits, scores, item_appeal=mean_appeal(world, shift=(world.born - NOW) / fading))


@reranked
def evergreen(rng, size):
    """Items come and go, and appeal as much on their last day as their first. Breaks the assumption that age counts."""
    visits = visited(come_and_go(World(rng, items=1200)), EVENTS * size)
    return served(visits, sigmoid(visits.belief()))


@reranked
def new_catalogue(rng, size):
    """A third of the items arrive as the log ends. They are as good as the rest, and were never shown.

    Breaks the assumption that the candidates are the logged items, and that an item without clicks is a poor one.
    """
    world = World(rng, items=600)
    world.born[400:] = END - 1
    visits = visited(world, EVENTS * size)
    return served(visits, sigmoid(visits.belief()))


def on_surfaces(world, size, holds):
    """Pages with a list on each surface, drawn from the items that it `holds`. The requests mix all items."""
    users, times = arrivals(world, EVENTS * size, lists_each=len(holds))
    items, surface = distinct(world, times), np.arange(len(users[LOGGED])) % len(holds)
    for index, allowed in enumerate(holds):
        here = np.flatnonzero(surface == index)
        items[here] = distinct(world, times[here], allowed)
    return Visits.of(world, users, times, items), surface


@reranked
def carousels(rng, size):
    """Four surfaces have their own items of equal quality, and attention 1, .5, .25 and .12. No `row` is logged.

    Breaks the assumption that an item with fewer clicks in the same slot is worse.
    """
    world = World(rng)
    world.quality, world.overlooked = np.repeat(world.quality[::4], 4), np.repeat(world.overlooked[::4], 4)
    visits, surface = on_surfaces(world, size, [np.arange(world.items) % 4 == index for index in range(4)])
    return served(visits, sigmoid(visits.belief()), surface=SURFACES[surface], attention=ROWS[surface])


@reranked
def better_surface(rng, size):
    """Two surfaces get equal attention and share half of their items. One's own items are better than their scores.

    Breaks the assumption that a surface with more clicks gets more attention. Only the shared items can tell.
    """
    world = World(rng, items=420, base=-2.7)
    third = np.arange(world.items) % 3
    lift = 1.0 * (third == 0)
    world.overlooked += lift
    visits, surface = on_surfaces(world, size, [third != 2, third != 0])
    return served(visits, sigmoid(visits.belief() - lift[visits.items]), surface=SURFACES[surface])

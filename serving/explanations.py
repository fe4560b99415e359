"""Why an item has its score: what each correction added, and what its tags and categories do."""

import numpy as np

from unskew.schemas import formula
from unskew.schemas.api import Explanation, Feature
from unskew.schemas.formula import Vectors
from unskew.schemas.scores import ModelRecord
from unskew.serving.ranking import listed
from unskew.serving.scores.generation import Generation, Traits
from unskew.serving.scores.index import Id

MOST_ABSENT = 5


def explain(generation: Generation, user_id: Id | None, item_id: Id) -> Explanation:
    user, rows = generation.user(user_id), generation.items.find([item_id])
    model, users, items = generation.model, generation.user_vectors(user), generation.item_vectors(rows)
    present, absent = _features(model, users, items, generation.traits(rows)[0])
    return Explanation(
        str(item_id),
        **{name: listed(values)[0] for name, values in generation.scores(user, rows).items()},
        known_user=bool(user),
        known_item=bool(rows[0]),
        corrections={name: float(added[0]) for name, added in formula.contributions(model, users, items).items()},
        present=present,
        absent=[feature for feature in absent if feature.effect > 0][:MOST_ABSENT],
        profile=generation.profile(user),
    )


def _features(model: ModelRecord, users: Vectors, item: Vectors, traits: Traits) -> tuple[list[Feature], list[Feature]]:
    """Scores the item with each of its features taken away, and with each other one added. Largest effect first."""
    learnt = {
        name: {("category", n): v for n, v in s.categories.items()} | {("tag", n): v for n, v in s.tags.items()}
        for name, s in model.signals.items()
    }
    features = list(dict.fromkeys(feature for vectors in learnt.values() for feature in vectors))
    if not features:
        return [], []
    own = {("category", name) for name in traits.categories} | {("tag", name) for name in traits.tags}
    signs = np.array([-1 if feature in own else 1 for feature in features])
    changed = {
        name: vector + signs[:, None] * np.array([learnt[name].get(feature, 0 * vector[0]) for feature in features])
        for name, vector in item.items()
    }
    effects = signs * (formula.score(model, users, changed) - formula.score(model, users, item))
    ordered = [Feature(kind, name, effect) for (kind, name), effect in zip(features, effects.tolist(), strict=True)]
    ordered.sort(key=lambda feature: -feature.effect)
    return [f for f in ordered if (f.kind, f.name) in own], [f for f in ordered if (f.kind, f.name) not in own]

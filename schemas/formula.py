"""The scoring formula: from the numbers in the records to scores. The service and every reader use this one.

For each signal, with `i` the item's vector and `u` the user's:

    sum    = intercept + item · i.terms + user · u.terms + Σ taste × u.factors × i.factors
    signal = min(max(link(sum), low), high)

With one signal, `score` is that signal. With several it is the product of share ^ power. The share of appeal is
appeal itself, and that of another signal is

    shortfall = min(signal / cutoff, 1) ^ 4, or 1 where the cutoff is 0
    share     = FLOOR + (1 − FLOOR) × shortfall × (signal − low) / (high − low)
"""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from unskew.schemas.scores import SIGNALS, Head, ModelRecord, Signal

Array = NDArray[np.floating[Any]]
Vectors = Mapping[str, Array]
FIELDS = ("score", "raw_score", *SIGNALS)
FLOOR = 0.01  # so that the lowest rating or satisfaction still leaves the other signals an order


def scores(model: ModelRecord, users: Vectors, items: Vectors) -> dict[str, Array]:
    """`score`, `raw_score` and each signal that the service has. Empty while the model has learnt nothing.

    `items` has a matrix for each signal, with a row for each item. `users` has one vector for all of those, or a row
    for each. A signal that is left out of `users` takes the stranger's vector.
    """
    if not model.signals:
        return {}
    values, raw = _values(model, users, items), _raw_values(model, users, items)
    measured = {name: values[name] for name, signal in model.signals.items() if signal.measured}
    return {"score": _combined(model, values), "raw_score": _combined(model, raw, raw=True)} | measured


def score(model: ModelRecord, users: Vectors, items: Vectors) -> Array:
    """`score` alone, for a model that has a signal."""
    return _combined(model, _values(model, users, items))


def value(signal: Signal, head: Head, user: Array | None, items: Array) -> Array:
    """One signal, by one of its heads."""
    user, terms = np.asarray(signal.stranger if user is None else user, np.float64), len(head.user)
    total = head.intercept + user[..., :terms] @ head.user
    taste = user[..., terms:] * head.taste
    if user.ndim == 1:
        total = total + items @ np.concatenate([head.item, taste])
    else:
        total = total + items[:, : len(head.item)] @ np.array(head.item)
        total += np.einsum("nf,nf->n", items[:, len(head.item) :], taste)
    if signal.link == "logistic":
        total = 1 / (1 + np.exp(np.minimum(-total, 700)))
    return np.asarray(np.minimum(np.maximum(total, signal.low), signal.high))


def contributions(model: ModelRecord, users: Vectors, items: Vectors) -> dict[str, Array]:
    """What each correction adds to `raw_score`, as they are applied one after another. The total is `score`.

    A correction with an item term of its own brings that term. A signal's first correction brings all else in which
    its heads differ.
    """
    if not model.signals:
        return {}
    values = _raw_values(model, users, items)
    added: dict[str, Array] = {}
    before = _combined(model, values, raw=True)
    powers = {name: signal.raw_power for name, signal in model.signals.items()}
    for name, signal in model.signals.items():
        powers[name] = signal.power
        for done, correction in enumerate(signal.corrections, 1):
            waiting = np.isin(signal.item_terms, signal.corrections[done:])
            head = msgspec.structs.replace(signal.head, item=np.where(waiting, 0, signal.head.item).tolist())
            values[name] = value(signal, head, users.get(name), items[name])
            after = _product(model, values, powers)
            added[correction], before = after - before, after
    return added


def _values(model: ModelRecord, users: Vectors, items: Vectors) -> dict[str, Array]:
    return {name: value(signal, signal.head, users.get(name), items[name]) for name, signal in model.signals.items()}


def _raw_values(model: ModelRecord, users: Vectors, items: Vectors) -> dict[str, Array]:
    counted = {name: signal for name, signal in model.signals.items() if signal.raw_power}
    return {name: value(signal, signal.raw_head, users.get(name), items[name]) for name, signal in counted.items()}


def _combined(model: ModelRecord, values: Vectors, raw: bool = False) -> Array:
    return _product(model, values, {name: s.raw_power if raw else s.power for name, s in model.signals.items()})


def _product(model: ModelRecord, values: Vectors, powers: Mapping[str, float]) -> Array:
    if len(model.signals) == 1:
        return next(iter(values.values()))
    product: Any = 1.0
    for name, share in values.items():
        signal = model.signals[name]
        if name != "appeal":
            shortfall = np.minimum(share / signal.cutoff, 1) ** 4 if signal.cutoff > 0 else 1
            share = FLOOR + (share - signal.low) * shortfall * ((1 - FLOOR) / (signal.high - signal.low))
        product = product * share ** powers[name]
    return np.asarray(product)

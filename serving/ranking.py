"""Orders one user's candidates: by score, and then by each policy that was asked for."""

import math
from collections.abc import Collection
from functools import cached_property

import numpy as np

from unskew.schemas.api import RANKER, Divergence, Ranked, Ranking
from unskew.schemas.formula import Array, RankerScores, learnt_version
from unskew.schemas.policies import Calibration, Policies
from unskew.schemas.profiles import Profile
from unskew.serving.policies import amplification, anchors, calibration, exploration, optimism, popularity
from unskew.serving.scores.generation import Generation
from unskew.serving.scores.index import Id, Ints
from unskew.serving.scores.vectors import Selection

EDGE = 0.02  # keeps the logit of a rating or a satisfaction at either end of its scale from dwarfing all policies
RANK_DECAY = 0.7  # the logits of scores whose scale is not known fall by this times the log of their rank


class Ranker:
    """For one request."""

    def __init__(self, generation: Generation, user_id: Id | None, policies: Policies) -> None:
        self._generation, self._user, self._policies = generation, generation.user(user_id), policies

    def rank(
        self, item_ids: list[str], limit: int | None, barred: Collection[str] = (), given: RankerScores | None = None
    ) -> Ranking:
        """`barred` items may not come in as anchors."""
        policies, rows = self._policies, self._generation.items.find(item_ids)
        if given:
            scores, merits, ranker = self._reranked(rows, given)
        else:
            scores = self._generation.score(self._user, rows)
            merits, ranker = self.merits(rows, scores), RANKER
        order, ranking = np.argsort(-merits, kind="stable"), Ranking([], ranker)
        if policies.amplification:
            order = order[merits[order] > -np.inf]
            ranking.removed = [item_ids[at] for at in np.flatnonzero(merits == -np.inf)]
        plain = order[:limit]
        if policies.calibration and len(order):
            order = order[self._calibrated(rows[order], merits[order], policies.calibration, limit)]
        order = order if policies.anchors else order[:limit]
        ranking.items = list(map(Ranked, [item_ids[at] for at in order.tolist()], listed(scores[order]), strict=True))
        if policies.anchors:
            ranking.items = anchors.place(ranking.items, self._tracks(barred), policies.anchors, limit)
        if policies.exploration:
            ranking.items, ranking.shuffled = exploration.explore(ranking.items, policies.exploration)
        if policies.calibration:
            ranking.kl = self._divergences(rows[plain], ranking.items, policies.calibration)
        return ranking

    def merits(self, rows: Selection, scores: Array) -> Array:
        """The logits after the policies that judge each item alone. Minus infinity for an item that is removed."""
        return self._with_policies(rows, self._logits(scores))

    def _reranked(self, rows: Ints, given: RankerScores) -> tuple[Array, Array, str]:
        """The scores, the merits, and the `ranker` to log. An order that is kept is still the caller's own."""
        scores, model = self._generation.scores(self._user, rows, given)["score"], self._generation.model
        if (version := learnt_version(model, given.ranker)) in model.rerankers:
            return scores, self.merits(rows, scores), f"{RANKER}:{version}"
        return scores, self._with_policies(rows, -RANK_DECAY * np.log(ranks_of(given.values))), version

    def _with_policies(self, rows: Selection, merits: Array) -> Array:
        if (hope := self._policies.optimism) and self._generation.model.signals:
            score, uncertainty = (self._generation.fact(name, rows).astype(float) for name in ("score", "uncertainty"))
            merits = merits + optimism.bonus(self._logits, score, uncertainty, hope)
        if policy := self._policies.popularity:
            shares, mean = self._generation.fact(policy.measure, rows), self._generation.mean(policy.measure)
            merits = merits + popularity.lift(shares, mean, policy)
        if self._penalty:
            merits = np.where(self._generation.fact("flagged", rows), merits - self._penalty, merits)
        return merits

    @cached_property
    def _profile(self) -> Profile:
        return self._generation.profile(self._user)

    @cached_property
    def _penalty(self) -> float:
        policy = self._policies.amplification
        return amplification.penalty(self._profile, policy) if policy else 0

    def _logits(self, scores: Array) -> Array:
        signals = self._generation.model.signals
        if not signals:
            return np.zeros(len(scores))
        if len(signals) == 1 and "appeal" not in signals:
            (signal,) = signals.values()
            scores = EDGE + (1 - 2 * EDGE) * (scores - signal.low) / (signal.high - signal.low or 1)
        return np.asarray(np.log(np.maximum(scores, 1e-300) / np.maximum(1 - scores, 1e-16)))

    def _mixes(self, rows: Ints, policy: Calibration) -> dict[str, calibration.Mix]:
        return calibration.mixes(self._profile, self._generation.traits(rows), policy)

    def _calibrated(self, rows: Ints, merits: Array, policy: Calibration, limit: int | None) -> Ints:
        pool = min(len(rows), calibration.POOL)
        if not policy.strength or not (targets := list(self._mixes(rows[:pool], policy).values())):
            return np.arange(len(rows))
        order = calibration.calibrate(merits[:pool], targets, policy.strength, min(policy.depth, pool, limit or pool))
        return np.concatenate([order, np.arange(pool, len(rows))])

    def _divergences(self, plain: Ints, shown: list[Ranked], policy: Calibration) -> dict[str, Divergence]:
        rows = self._generation.items.find([item.item_id for item in shown[: policy.depth]])
        before, after = self._mixes(plain[: policy.depth], policy), self._mixes(rows, policy)
        return {name: Divergence(before[name].of_list(), after[name].of_list()) for name in before}

    def _tracks(self, barred: Collection[str]) -> list[Ranked]:
        ids = [track for track in self._profile.playlist or () if track not in barred]
        rows = self._generation.items.find(ids)
        allowed = self._generation.fact("available", rows) > 0
        if self._penalty:
            allowed &= self._generation.fact("flagged", rows) == 0
        scores = listed(self._generation.score(self._user, rows))
        return [Ranked(ids[at], scores[at], anchor=True) for at in np.flatnonzero(allowed)]


def ranks_of(scores: Array) -> Ints:
    """From 1 for the highest. Equal scores share a rank."""
    _, place, counts = np.unique(-scores, return_inverse=True, return_counts=True)
    return np.asarray((1 + np.cumsum(counts) - counts)[place])


def listed(values: Array) -> list[float | None]:
    """A signal is there for all items or for none."""
    return [None] * len(values) if len(values) and math.isnan(values[0]) else values.tolist()

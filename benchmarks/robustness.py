"""Whether the defaults correct rightly or not at all, on the services in `services`.

python benchmarks/robustness.py [SERVICE ...] [--seeds 3] [--size 1]
"""

import argparse
from dataclasses import dataclass

import numpy as np
from estimates import Row
from services import SERVICES

from unskew.columns.keys import keys_of
from unskew.columns.training_batch import Lists, TrainingBatch
from unskew.estimators.registry import apply_corrections
from unskew.evaluation.offline import evaluate
from unskew.offline.replay import trainer_after, training_batches
from unskew.schemas.settings import Settings

CURVE_ERROR, PULL_ERROR, REGRET_RATIO, SPREAD = 0.15, 0.03, 1.05, 1.4


@dataclass
class Outcome:
    """One run. An error is that of what was applied, and absent if nothing was."""

    service: object
    trainer: object

    @classmethod
    def of(cls, name, size=1, seed=0):
        service = SERVICES[name](size, seed)
        return cls(service, trainer_after(service.frames, Settings()))

    @property
    def biases(self):
        return {bias.key: bias for bias in self.trainer.biases}

    def curve_error(self, surface):
        """The mean relative error, with both curves 1 in the first slot that was measured."""
        bias, truth = self.biases[f"position/{surface}"], self.service.curves[surface]
        first = next(at for at, basis in enumerate(bias.details["evidence_by_slot"]) if basis != "extrapolated")
        ratios = np.array(bias.estimate[first:]) / truth[first:] * truth[first]
        return float(np.nanmean(np.abs(ratios[1:] - 1)))

    def coverage(self, surface):
        bias, truth = self.biases[f"position/{surface}"], self.service.curves[surface]
        return float(((bias.low <= truth / truth[0]) & (truth / truth[0] <= bias.high))[1:].mean())

    @property
    def errors(self):
        surfaces = [name for name in self.service.curves if self.biases[f"position/{name}"].applied]
        errors = {"position": np.mean([self.curve_error(name) for name in surfaces])} if surfaces else {}
        for name in "anchoring", "conformity":
            if (bias := self.biases[f"{name}/all"]).applied:
                errors[name] = abs(bias.estimate - getattr(self.service, name))
        if (bias := self.biases["own_playlist/all"]).applied and not self.service.own_playlist:
            errors["own_playlist"] = abs(bias.estimate)
        return errors

    @property
    def regrets(self):
        """Of `score`, and of `raw_score`."""
        return [
            self.service.regret(
                lambda users, items, field=field: self.trainer.predict(keys_of(users), keys_of(items))[field]
            )
            for field in ("score", "raw_score")
        ]

    @property
    def is_falsely_better(self):
        """Only shuffled lists can give a verdict, so other services are spared the evaluation."""
        if "shuffled" not in self.service.frames.get("impressions", ()):
            return False
        score, raw = self.regrets
        return score > raw and evaluate(self.service.frames, Settings()).verdict.outcome == "better"

    @property
    def label_spread(self):
        """The most by which the expected label over true appeal differs between places: slots of rows of surfaces."""
        frames = {"impressions": self.service.frames["impressions"]}
        ratios = []
        for joined in training_batches(frames, Settings()):
            apply_corrections(batch := TrainingBatch.of(joined), self.trainer.parameters)
            if batch.lists:
                ratios += (self._attention(batch.lists) / batch.lists.propensity)[~batch.lists.pinned].tolist()
        return max(ratios) / min(ratios)

    def _attention(self, lists: Lists):
        names, surface_of = lists.surfaces
        attention = np.array([self.service.curves[name] for name in names])[surface_of[lists.list_of], lists.slot - 1]
        rows = self.service.rows
        return attention if rows is None else attention * rows[lists.numbers("row").astype(int) - 1][lists.list_of]


def is_right(errors):
    return all(error <= (CURVE_ERROR if name == "position" else PULL_ERROR) for name, error in errors.items())


def rows(seeds, names=SERVICES, size=1):
    for name in names:
        outcomes = [Outcome.of(name, size, seed) for seed in range(seeds)]
        errors, said = [outcome.errors for outcome in outcomes], []
        for bias in sorted(set().union(*errors, outcomes[0].service.identifiable)):
            found = [error[bias] for error in errors if bias in error]
            applied = sum(any(b.applied for b in one.trainer.biases if b.bias == bias) for one in outcomes)
            off = f", off by {np.mean(found):.3f} (at most {max(found):.3f})" if found else ""
            said.append(f"{bias} applied in {applied} of {seeds}{off}")
        score, raw = np.mean([outcome.regrets for outcome in outcomes], axis=0)
        measured = f"{'; '.join(said) or 'no curve or pull applied'}. Regret {score:.3f}, raw {raw:.3f}"
        if flattered := sum(outcome.is_falsely_better for outcome in outcomes):
            measured += f'; {flattered} false "better"'
        met = all(map(is_right, errors)) and score <= REGRET_RATIO * raw and not flattered
        yield Row(name, measured, "right or not applied; regret within 5% of raw", bool(met))
        if name == "sparse":
            error, covered = np.mean(
                [(one.curve_error("default"), one.coverage("default")) for one in outcomes], axis=0
            )
            met = error <= 0.12 and covered >= 0.9
            yield Row("sparse, the curve", f"{error:.1%} off, {covered:.0%} covered", "12%, 90%", bool(met))
        if name in ("carousels", "advert_first", "advert_first_unmarked", "gaps", "paged_feed"):
            spread = np.mean([outcome.label_spread for outcome in outcomes])
            yield Row(f"{name}, labels over appeal", f"differ {spread:.2f} times", f"{SPREAD}", bool(spread <= SPREAD))


def main(rows, services, description):
    """Prints the rows of the services that the command line names."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("services", nargs="*", metavar="SERVICE", help=f"some of {', '.join(services)}; default: all")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--size", type=float, default=1)
    options = parser.parse_args()
    for row in rows(options.seeds, options.services or services, options.size):
        print(f"| {row.case} | {row.measured} | {'yes' if row.met else 'NO'} |", flush=True)


if __name__ == "__main__":
    main(rows, SERVICES, __doc__)

"""An evaluation from the files to the findings."""

import orjson
from msgspec.structs import replace

from unskew.evaluation.offline.ablations import CORRECTIONS
from unskew.evaluation.offline.evaluator import Evaluator
from unskew.evaluation.offline.results.findings import Findings, conclude
from unskew.offline.pipeline import Pipeline
from unskew.offline.replay import Events, blocks_of
from unskew.schemas.errors import UnskewError
from unskew.schemas.settings import Settings

FEWEST_WINDOWS, SHORT_WINDOWS = 6, 40


def evaluate(events: Events, settings: Settings) -> Findings:
    """`events` is a folder of files, or frames by kind. The same events give the same findings.

    Lists that span only a few join windows would mostly be predicted before anything is learnt, so they get a second
    run with a shorter window. That drops the same slow clicks for every method.
    """
    findings, span_s = _run(events, settings)
    if 0 < span_s < FEWEST_WINDOWS * settings.join_window_s:
        window_s = span_s / SHORT_WINDOWS
        findings, _ = _run(events, replace(settings, join_window_s=window_s, grace_s=0))
        return replace(findings, shortened_window_s=window_s)
    return findings


def _run(events: Events, settings: Settings) -> tuple[Findings, float]:
    """Also gives the seconds from the first list to the last."""
    evaluator, pipeline = Evaluator(settings), Pipeline(settings)
    evaluator.run(pipeline.training_batches(blocks_of(events, settings)))
    if not pipeline.correct.taken:
        letter = pipeline.first_dead_letter
        why = f"; the first was refused as {orjson.loads(letter)['reason']!r}" if letter else ""
        raise UnskewError(f"found no valid list, play or rating to evaluate{why}. `unskew check` has the details")
    trainer = evaluator.ablations.debiased
    matches = evaluator.rankers.matches(trainer.parameters)
    biases = [bias for bias in trainer.biases if bias.bias in CORRECTIONS]
    findings = conclude(evaluator.tallies, evaluator.ablations.active, matches, biases, dict(pipeline.correct.counts))
    return findings, float(evaluator.last_list - evaluator.first_list) / 1000

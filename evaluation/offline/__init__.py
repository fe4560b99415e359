"""Compares debiased scores with their rivals on a service's own logs. See docs/evaluate.md."""

from unskew.evaluation.offline.results.findings import Findings
from unskew.evaluation.offline.run import evaluate

__all__ = ["Findings", "evaluate"]

"""Unskew removes bias from recommender feedback as it streams. In a notebook, start with `unskew.fit`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unskew.dataframes import CannotTell, Fit, Lift, UnskewError, fit

__all__ = ["CannotTell", "Fit", "Lift", "UnskewError", "fit"]


def __getattr__(name: str) -> Any:
    """They are imported on first use, so that a ranker which only reads scores loads none of the estimators."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("unskew.dataframes"), name)

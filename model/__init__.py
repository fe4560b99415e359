"""The model: terms and factors in tables, and River regressions that learn how to combine them."""

from unskew.model.recommender import Recommender

__all__ = ["Recommender"]

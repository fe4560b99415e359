"""The model: terms and factors in tables, and a River model for each signal that learns how to combine them."""

from unskew.model.explicit.graded import Shifts
from unskew.model.scorer import Model

__all__ = ["Model", "Shifts"]

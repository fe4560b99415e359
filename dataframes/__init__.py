"""The service's estimators on a pandas, Polars or Arrow frame. See docs/notebook.md."""

from unskew.dataframes.fitting import Fit, fit
from unskew.evaluation.lift.results import CannotTell, Lift
from unskew.schemas.errors import UnskewError

__all__ = ["CannotTell", "Fit", "Lift", "UnskewError", "fit"]

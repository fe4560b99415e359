"""Tells the plays that no list brought about from those that will come again as a list's clicks."""

import numpy as np

from unskew.columns.arrays import Flags
from unskew.columns.notes import Note
from unskew.columns.state import State
from unskew.columns.training_batch import Plays
from unskew.estimators.statistics.interactions import given
from unskew.schemas.settings import Settings

NAMES_LISTS = Note("model.names_lists", False)  # whether any play has
FIRST_PLAY = Note("model.first_play", 0)  # its time


def organic(plays: Plays, has_lists: bool, state: State, settings: Settings) -> Flags:
    """A play is learnt before its list closes, so this is judged from what the service has logged so far.

    Learning a click early would give the combiners the answer before the test. So where plays never name their
    lists, only those out of a playlist count as organic; and where no list ever closes, all do.
    """
    named, listed = given(plays, "impression_id"), given(plays, "playlist_id")
    naming = state.notes[NAMES_LISTS] = bool(state.notes[NAMES_LISTS] or named.any())
    if has_lists:
        return ~named & (listed | naming)
    waited_s = (plays.time - state.notes.setdefault(FIRST_PLAY, int(plays.time[0]))) / 1000
    return np.asarray(~named | (waited_s > 2 * (settings.join_window_s + settings.grace_s)))

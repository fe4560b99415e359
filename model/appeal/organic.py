"""Tells the plays that no list brought about from those that will come again as a list's clicks."""

import numpy as np

from unskew.columns.arrays import Floats
from unskew.columns.notes import Note
from unskew.columns.state import State
from unskew.columns.training_batch import Lists, Plays
from unskew.estimators.statistics.interactions import given, strength_of
from unskew.schemas.settings import Settings

FIRST_PLAY = Note("model.first_play", 0)  # its time
OWN_PLAY = 0.25  # a play out of an own playlist mostly repeats what adding the item has said
MEMORY = 20_000  # loose plays
FEW_CLICKS = 0.1  # of the loose plays


class Organic:
    """A play is learnt before its list closes. Learning a click early would count it twice, and give the combiners
    the answer before the test.

    A loose play, which names neither a list nor a playlist, may be either. So they count only while few of the recent
    ones have turned out to be clicks.
    """

    def __init__(self, state: State, settings: Settings) -> None:
        self._state, self._longest_wait_ms = state, 2000 * (settings.join_window_s + settings.grace_s)

    def note_clicks(self, lists: Lists) -> None:
        self._counts[1] += lists.numbers("loose_clicks", 0).sum()

    def strength_of(self, plays: Plays, has_lists: bool) -> Floats:
        """How much each play teaches as an organic one. A late play missed its list, and so is one."""
        named, strength = given(plays, "impression_id"), strength_of(plays)
        loose = ~named & ~given(plays, "playlist_id") & (strength > 0)
        loose_plays, clicks = self._counts
        organic = ~named & (~loose | (clicks <= FEW_CLICKS * loose_plays)) | plays.frame["late"].to_numpy()
        if not has_lists:  # where no list ever closes, every play is organic
            organic |= plays.time - self._state.notes.setdefault(FIRST_PLAY, int(plays.time[0])) > self._longest_wait_ms
        self._counts[0] += loose.sum()
        self._counts[:] *= np.exp(-loose.sum() / MEMORY)
        return np.asarray(strength * organic * np.where(plays.frame["own_playlist"].to_numpy(), OWN_PLAY, 1))

    @property
    def _counts(self) -> Floats:
        """Recent loose plays, and the clicks that came of them."""
        return self._state.array("model.loose_plays", (2,))

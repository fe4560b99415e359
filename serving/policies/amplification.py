"""Amplification (Kalimeris et al., KDD 2021): keeps flagged items from everyone, or from those who see many."""

import math

from unskew.schemas.policies import Amplification
from unskew.schemas.profiles import Profile


def penalty(profile: Profile, policy: Amplification) -> float:
    """What a flagged item's logit loses for this user. Infinity removes it."""
    if policy.above is not None and (profile.flagged_exposure or 0) <= policy.above:
        return 0
    return math.inf if policy.action == "remove" else policy.penalty

"""What the loop over lists reads and writes, and where each number is."""

from typing import NamedTuple

import numpy as np

from unskew.columns.arrays import Flags, Floats, Ints, Keys
from unskew.columns.loops import Unsigned, f32

# An item's further terms. LEVEL is from raw clicks, and LEVEL + LIFT from corrected labels. PLACEMENT is its mean
# rank, FAVOUR the part of its rank that is not personal, and PLAYS its organic plays as of PLAYS_AT.
LIFT, LIFT_VARIANCE, PLACEMENT, FAVOUR, PLAYS, PLAYS_AT = range(3, 9)
ITEM_TERMS, USER_TERMS = 9, 3

# What is known of the whole service, as it starts. It is stored as an array in this order, and read as a record.
SERVICE = {
    "raw_mean": -2.0,  # the log-odds of a click, averaged over the surfaces' lists
    "mean": -2.0,  # the same, from corrected labels
    "spread": 0.0,  # agreement / spread is the slope of rank on taste
    "agreement": 0.0,
    "prior_strength": 1000.0,  # the weight of a prior that this slope is 1
    "unknown": 0.0,  # unknown / lists is the share of taste that is yet to be learnt
    "lists": 1.0,
}
SERVICE_RECORD = np.dtype([(name, np.float64) for name in SERVICE])

# The columns of a surface: its log-odds of a click, raw and corrected, each with its variance.
RAW_MEAN, RAW_MEAN_VARIANCE, MEAN, MEAN_VARIANCE = range(4)

# The columns of the candidates: the items of one list, and then its sampled negatives.
RANK, TASTE, DOUBT, SLOPE, CURVATURE, ORDER_SLOPE, ORDER_CURVATURE = range(7)
POOL = 4096


class Rankings(NamedTuple):
    """Lists of items in an order. `strength` weighs that order, and is 0 where it says nothing new of taste.

    `pool` has the POOL items that came before these lists and then their own, or -1. Each list is compared with some
    `negatives` from it, which are as popular as its own items but were chosen for someone else.
    """

    starts: Ints
    users: Unsigned
    first_slot: Ints
    trust: Floats
    strength: Floats
    is_ranked: Flags  # whether a ranker that may know more of the user chose the items
    items: Ints
    pool: Ints
    negatives: int
    weight: float
    least_gain: float
    shown: bool  # false for organic plays


class Clicks(NamedTuple):
    """What lists that were shown have besides: four arrays by list, and then the others by entry.

    Taste learns from raw clicks, but for the lists that have `taste_from_labels`.
    """

    user_keys: Keys = np.zeros(0, np.uint64)
    surfaces: Ints = np.zeros(0, np.int32)
    taste_from_labels: Flags = np.zeros(0, bool)
    echoes: Floats = np.zeros(0, f32)  # the loop fills these in
    raw: Floats = np.zeros(0, f32)
    label: Floats = np.zeros(0, f32)
    weight: Floats = np.zeros(0, f32)
    propensity: Floats = np.zeros(0, f32)
    observed: Flags = np.zeros(0, bool)
    raw_ageing: Floats = np.zeros(0, f32)  # what its age adds to an item's level
    ageing: Floats = np.zeros(0, f32)
    wanted: Flags = np.zeros(0, bool)  # as examples


class Tables(NamedTuple):
    user_terms: Floats
    user_factors: Floats
    terms: Floats
    factors: Floats
    changed: Flags
    service: np.ndarray  # one SERVICE_RECORD
    surfaces: Floats


class Tuning(NamedTuple):
    """Prior variances, in squared log-odds, and how fast variances grow back."""

    user_level: f32 = f32(0.2)
    item_level: f32 = f32(0.25)
    surface: f32 = f32(0.5)
    user_factor: f32 = f32(0.3)
    item_factor: f32 = f32(0.45)
    user_drift: f32 = f32(0.0005)
    item_drift: f32 = f32(0.0001)
    level_drift: f32 = f32(0.00015)
    mean_drift: f32 = f32(1e-6)
    user_patience: f32 = f32(10)  # lists after which the ranker's order counts half
    item_patience: f32 = f32(200)
    negative_gap: f32 = f32(3)  # how far below the last slot a negative ranks

"""Lists with gaps, pins and rows, from the event to its label."""

import pytest
from stages import T, played, run, shown

from unskew.columns.training_batch import Lists
from unskew.estimators.statistics.shuffled_slots import ShuffledSlots
from unskew.offline.replay import training_batches
from unskew.schemas.settings.loading import load_settings


def test_a_list_with_gaps_has_one_label_whose_arrays_follow_its_items():
    lists = [shown("gaps", slots=[2, 3, 6]), shown("other gaps", slots=[2, 4, 6]), shown("none", slots=[4, 5, 6])]
    labels = run({"partitions": 1}, impressions=lists, plays=[played("c", on="gaps")]).labels("impression")
    assert {one["impression_id"]: (one["first_slot"], one["slots"], one["raw"]) for one in labels} == {
        "gaps": (2, [2, 3, 6], [0, 0, 1]),
        "other gaps": (2, [2, 4, 6], [0, 0, 0]),
        "none": (4, None, [0, 0, 0]),
    }


@pytest.mark.parametrize(
    ("fields", "cause", "field"),
    [
        ({"slots": [1, 2]}, "unequal_lengths", "slots"),
        ({"slots": [3, 2, 5]}, "bad_value", "slots"),
        ({"slots": [2, 2, 5]}, "bad_value", "slots"),
        ({"slots": [2, 3, 5], "first_slot": 1}, "bad_value", "slots"),
        ({"slots": [2, 3, 5], "shuffled": [[2, 4]]}, "bad_value", "shuffled"),
        ({"pinned": [0]}, "out_of_range", "pinned"),
        ({"row": 0}, "out_of_range", "row"),
        ({"row_shuffled": "perhaps"}, "wrong_type", "row_shuffled"),
    ],
)
def test_a_layout_that_makes_no_sense_is_refused(fields, cause, field):
    (letter,) = run(impressions=[shown("l", **fields)]).dead
    assert (letter["cause"], letter["field"]) == (cause, field)


def test_a_row_for_each_slot_may_mark_pins_and_rows_and_a_pin_takes_no_part_in_a_shuffle(tmp_path):
    rows = [
        f"l,{T},u,{item},{slot},{pinned},2,TRUE"
        for item, slot, pinned in zip("abcd", (1, 2, 4, 5), ("yes", 0, "", 1), strict=True)
    ]
    (tmp_path / "log.csv").write_text(
        "\n".join(["impression_id,timestamp,user_id,item_id,slot,pinned,row,row_shuffled", *rows])
    )
    (tmp_path / "unskew.toml").write_text('[mapping.log.slots]\nslot = { base = 1 }\nshuffled = { value = "all" }')
    batches = training_batches(tmp_path, load_settings(tmp_path / "unskew.toml"))
    (lists,) = (Lists(frames["impressions"]) for frames in batches if "impressions" in frames)
    assert (lists.slot.tolist(), lists.pinned.tolist()) == ([1, 2, 4, 5], [True, False, False, True])
    assert lists.frame["row", "row_shuffled"].rows() == [(2, True)]
    assert lists.slot[ShuffledSlots.of(lists).entry].tolist() == [2, 4]


@pytest.mark.parametrize(
    ("slots", "pinned", "base"),
    [("2|3|5", "3", 1), ('"[2, 3, 5]"', "3.0", 1), ('"2, 3, 5"', "[3]", 1), ("1|2|4", "2", 0)],
)
def test_slots_and_pins_are_read_from_a_cell_as_any_array_is(tmp_path, slots, pinned, base):
    header = "impression_id,timestamp,user_id,item_ids,slots,pinned"
    (tmp_path / "log.csv").write_text(f"{header}\nl,{T},u,a|b|c,{slots},{pinned}")
    mapping = f"[mapping.log.impressions]\nslots = {{ base = {base} }}\npinned = {{ base = {base} }}"
    (tmp_path / "unskew.toml").write_text(mapping)
    batches = training_batches(tmp_path, load_settings(tmp_path / "unskew.toml"))
    (lists,) = (Lists(frames["impressions"]) for frames in batches if "impressions" in frames)
    assert (lists.slot.tolist(), lists.pinned.tolist()) == ([2, 3, 5], [False, True, False])

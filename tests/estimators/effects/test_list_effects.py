"""Contrast and halo."""

import pytest
from simulated import covers, found, only

SHUFFLED = {"lists": 30_000, "shuffled_share": 0.8, "position": 0.3, "items": 100, "countries": ()}
BY_FLAG = {"halo": {"flag": "featured"}}


@pytest.mark.parametrize("shuffle", ["top", "fairpairs"])
@pytest.mark.parametrize("contrast", [-0.5, 0, 0.5])
def test_contrast_has_the_planted_sign_and_about_its_size(shuffle, contrast):
    bias = found(only(**SHUFFLED, shuffle=shuffle, contrast=contrast).frames)["contrast/all"]
    assert bias.status == "randomized"
    assert covers(bias, contrast, slack=0.02 + abs(contrast) / 4)
    assert bias.high - bias.low < 0.5


@pytest.mark.parametrize(("dial", "side"), [("cascade", "below"), ("halo", "above")])
def test_neither_a_cascade_nor_a_halo_passes_for_contrast(dial, side):
    _, low, high = found(only(**SHUFFLED, **{dial: 1}).frames)["contrast/all"].details[side]
    assert -0.3 < low < 0 < high < 0.3


@pytest.mark.parametrize("shuffle", ["top", "fairpairs", "randpair"])
@pytest.mark.parametrize("halo", [0, 0.3])
def test_the_halo_of_flagged_items_is_recovered(shuffle, halo):
    bias = found(only(**SHUFFLED, shuffle=shuffle, halo=halo).frames, effects=BY_FLAG)["halo/all"]
    assert bias.status == "randomized"
    assert covers(bias, halo, slack=0.04)
    assert bias.high - bias.low < 0.25


def test_a_second_page_gives_the_same_answer():
    logs = only(**SHUFFLED | {"lists": 5000}, halo=0.3, contrast=0.5)
    off = {"corrections": {"position": {"mode": "off"}}}
    first = found(logs.frames, **off)
    second = found(logs.frames | {"impressions": logs.impressions.with_columns(first_slot=11)}, **off)
    for key in "halo/all", "contrast/all":
        assert first[key].status == "randomized"
        assert second[key] == first[key]


def test_without_shuffles_they_ask_for_them():
    biases = found(only(lists=3000, shuffled_share=0, halo=1, contrast=1).frames)
    for key in "halo/all", "contrast/all":
        assert biases[key].status == "unidentified"
        assert "`shuffled`" in biases[key].advice


def test_a_flag_that_no_item_has_identifies_nothing():
    logs = only(lists=3000, shuffled_share=1)
    assert found(logs.frames, effects={"halo": {"flag": "feat"}})["halo/all"].status == "unidentified"

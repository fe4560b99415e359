import numpy as np
import pytest

from unskew.serving.scores.index import Index


@pytest.mark.parametrize("stride", [1, 64], ids=["spread", "crowded into few buckets"])
def test_it_agrees_with_a_dict_through_growth_and_removal(stride):
    random, index, expected = np.random.default_rng(0), Index(), {}
    hashes = np.unique(random.integers(-(1 << 50), 1 << 50, 3000) * stride)
    for step in range(1, 60):
        some = random.choice(hashes, random.integers(200), replace=False)
        present = np.isin(some, list(expected))
        index.remove(some[present])
        index.add(some[~present], rows := 1000 * step + np.flatnonzero(~present))
        expected = {hashed: row for hashed, row in expected.items() if hashed not in some}
        expected |= dict(zip(some[~present].tolist(), rows.tolist(), strict=True))
        assert index.find(hashes).tolist() == [expected.get(hashed, 0) for hashed in hashes.tolist()]
        assert len(index) == len(expected)

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from helpers.estimators import SEEDS
from kmeans_fast._algorithms.constrained.rounding import round_shares


@given(SEEDS, st.integers(1, 20), st.integers(2, 8), st.sampled_from([2, 1000]))
def test_sizes_change_by_less_than_one_row(seed, n_rows, n_clusters, share_stop):
    rng = np.random.default_rng(seed)
    shares = rng.integers(share_stop, size=(n_rows, n_clusters)) * (rng.random((n_rows, 1)) < 0.3)
    for row_shares in shares:
        row_shares[rng.choice(n_clusters, 2, replace=False)] += rng.integers(1, share_stop, 2)
    labels_by_row = round_shares(dict(enumerate(shares.tolist())))
    labels, amounts = [labels_by_row[row] for row in range(n_rows)], shares.sum(axis=1)
    assert shares[np.arange(n_rows), labels].all()
    changes = np.bincount(labels, amounts, n_clusters) - shares.sum(axis=0)
    assert (np.abs(changes) < ((shares > 0) * amounts[:, None]).max(axis=0).clip(1)).all()


def test_single_split_row_goes_to_its_larger_share():
    assert round_shares({7: [0, 3, 4], 2: [0, 0, 0, 9, 1]}) == {7: 2, 2: 3}

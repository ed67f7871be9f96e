import numpy as np
from scipy import stats

from ownrange.resampling.draws import Draws, units


def test_draws_are_uniform_and_independent():
    drawn = Draws(np.array([13]), 20_000, seed=3).indices(0, 20_000)
    other_stream = Draws(np.array([13]), 20_000, seed=3, stream=1).indices(0, 20_000)
    neighbours = [
        (drawn[:, :12:2], drawn[:, 1::2]),
        (drawn[::2], drawn[1::2]),
        (drawn, other_stream),
    ]
    for a, b in neighbours:
        assert stats.chisquare(np.bincount((13 * a + b).ravel(), minlength=169)).pvalue > 1e-3


def test_counts_tally_the_indices_and_keep_the_strata():
    draws = Draws(np.array([3, 1, 7]), 50, seed=0)
    counts = draws.counts(0, 50)
    assert np.array_equal(counts, [np.bincount(i, minlength=16) for i in draws.indices(0, 50)])
    assert np.all(np.add.reduceat(counts, [0, 3, 4, 11], axis=1) == [3, 1, 7, 0])
    assert np.array_equal(draws.map_counts(np.transpose, block=7), counts.T)


def test_a_tiny_sample_lists_every_resample_once():
    draws = Draws(np.array([2, 3]), 2000, seed=0).exhaustive_if_fewer()
    assert len(np.unique(draws.indices(0, draws.n_resamples), axis=0)) == draws.n_resamples == 108


def test_units_are_numbered_stratum_by_stratum():
    unit, sizes = units(5, strata=np.array([1, 0, 1, 0, 1]), clusters=np.array([7, 8, 7, 9, 3]))
    assert (list(unit), list(sizes)) == ([3, 0, 3, 1, 2], [2, 2])

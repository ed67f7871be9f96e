"""Results that arrive part by part come out beside their own rows."""

import numpy as np
import pytest

from ownrange.pipeline import ordering
from ownrange.pipeline.ordering import RowStore
from ownrange.pipeline.streaming import beside_cells
from ownrange.tables import open_table

ROWS = 50


@pytest.fixture
def table(tmp_path):
    (tmp_path / "in.csv").write_text("who,value\n" + "".join(f"s{i},{i}\n" for i in range(ROWS)))
    with open_table(tmp_path / "in.csv") as opened:
        yield opened


def columns(rows):
    words = np.array(["even", "odd"], object)
    return {
        "half": rows / 2,
        "less": (-rows).astype(np.int8),
        "big": rows > 9,
        "t": words[rows % 2],
    }


@pytest.mark.parametrize("block_rows", [1, 7, ROWS, 1000])
def test_each_row_gets_its_own_results_or_blanks(table, tmp_path, monkeypatch, block_rows):
    monkeypatch.setattr(ordering, "BLOCK_BYTES", block_rows)
    store = RowStore(tmp_path / "results", ROWS, 1, "none")
    unscreened, a, b, c, d = np.split(np.random.default_rng(0).permutation(ROWS), 5)
    store.add([(a, columns(a))])
    # Two markers share columns, and a later part brings one that the first did not have.
    store.add([(b, columns(b)), (c, columns(c)), (c[::-1], {"late": 3.0 * c[::-1]})])
    store.add([(d, columns(d))])
    expected = [
        (f"s{i}", None, None, False, "none", None)
        if i in unscreened
        else (f"s{i}", i / 2, -i, i > 9, "odd" if i % 2 else "even", 3 * i if i in c else None)
        for i in range(ROWS)
    ]
    with beside_cells(table, store) as rows:
        assert table.space.rows(f"SELECT c0, half, less, big, t, late FROM {rows}") == expected


@pytest.mark.parametrize("failure", [OSError("no disk"), KeyboardInterrupt(), SystemExit(143)])
def test_a_failure_inside_the_stream_comes_out_as_itself(table, tmp_path, monkeypatch, failure):
    def fail(block):
        raise failure

    store, rows = RowStore(tmp_path / "results", ROWS, 1, "none"), np.arange(ROWS)
    store.add([(rows, columns(rows))])
    monkeypatch.setattr(store, "read", fail)
    with pytest.raises(type(failure)) as caught, beside_cells(table, store) as relation:
        table.space.rows(f"FROM {relation}")
    assert caught.value is failure

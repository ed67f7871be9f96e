"""Outputs are whole or absent, and hold text as text."""

import csv
import stat

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ownrange.tables import atomic_output, check_table_output, open_table, write_columns
from ownrange.tables.writing import shortened

AWKWARD = ["007", "7.0", "NA", "=1+1", "'=1", "-", "-5", "@x", 'a"b', "a,b;c", "a\nb", "<r>x</r>"]
TEXTS = st.sampled_from(AWKWARD) | st.text("aé7=+-@'\",;| µ", min_size=1).map(str.strip).filter(
    bool
)
NUMBERS = st.floats(-1e12, 1e12).map(lambda x: float(f"{x:.12g}")) | st.just(np.nan)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
@settings(max_examples=15)
@given(rows=st.lists(st.tuples(TEXTS, NUMBERS), min_size=1, max_size=12))
def test_a_table_reads_back_the_same(tmp_path_factory, suffix, rows):
    path = tmp_path_factory.mktemp("table") / f"it's [a].{suffix}"
    texts, numbers = map(list, zip(*rows, strict=True))
    times = np.datetime64("2024-01-01T08:00") + np.arange(len(rows)) * 1000
    name = "x\"); DROP TABLE cells; --'"
    write_columns({"=who": texts, name: numbers, "when": times}, path)
    with open_table(path) as table:
        assert table.columns == ["=who", name, "when"]
        assert table.select(who=table.cell_sql("=who"))["who"].tolist() == texts
        np.testing.assert_array_equal(table.numbers(name), numbers)
        np.testing.assert_array_equal(table.times("when"), times)


def test_no_spreadsheet_runs_a_cell(tmp_path):
    columns = {"=name": ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "{=A1}", "-1.5", "007"]}
    write_columns(columns, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == ["'=name", "'=1+1", "'+cmd|x", "'-2+3", "'@SUM(A1)", "{=A1}", "-1.5", "007"]
    write_columns(columns, tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [cell.value for cell in cells] == ["=name", *columns["=name"]]
    assert {cell.data_type for cell in cells} == {"s"}


def test_a_workbook_never_cuts_data_short(tmp_path):
    with pytest.raises(ValueError, match="row 2: a cell holds at most"):
        write_columns({"a": ["x" * 40_000]}, tmp_path / "out.xlsx")
    with pytest.raises(ValueError, match="a sheet holds"):
        write_columns({"a": np.zeros(1_048_576)}, tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_a_failure_leaves_the_earlier_output(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), atomic_output(path) as draft:
        draft.write_text("half")
        assert stat.S_IMODE(draft.parent.stat().st_mode) == 0o700
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "earlier"


def test_replacing_keeps_permissions_and_links(tmp_path):
    path, link = tmp_path / "out.csv", tmp_path / "link.csv"
    path.touch(0o600)
    link.symlink_to(path)
    write_columns({"a": [1]}, link)
    assert link.is_symlink()
    assert path.read_text() == "a\n1\n"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_an_input_is_never_replaced(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text("a\n1\n")
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    for name in ("in.csv", "soft.csv", "hard.csv"):
        with pytest.raises(ValueError, match="choose another name"):
            write_columns({"b": [2]}, tmp_path / name, [source])
    with pytest.raises(ValueError, match="part of the input"):
        check_table_output(tmp_path / "out.parquet", [tmp_path])
    assert source.read_text() == "a\n1\n"


@pytest.mark.parametrize(
    ("name", "message"), [("a.xls", "end its name"), ("no/a.csv", "not exist")]
)
def test_unusable_outputs_are_refused_early(tmp_path, name, message):
    with pytest.raises(ValueError, match=message):
        check_table_output(tmp_path / name)


def test_shortened_numbers_keep_their_side_of_what_they_are_compared_with():
    rng = np.random.default_rng(0)
    limit = rng.choice([-1, 1], 2000) * 10 ** rng.uniform(-12, 6, 2000)
    short = shortened(limit, np.nan)
    assert short.tolist() == [float(f"{x:.7g}") for x in limit]
    for beside in (short, (short + limit) / 2, limit):
        assert (np.sign(shortened(limit, beside) - beside) == np.sign(limit - beside)).all()
    odd = np.array([0, np.inf, -np.inf, np.nan, 5e-324])
    np.testing.assert_array_equal(shortened(odd, 0.001), odd)


def test_dates_are_written_without_a_time_of_day(tmp_path):
    days = np.array(["2025-06-02", "NaT"], "datetime64[D]")
    write_columns({"day": days, "time": days + np.timedelta64(8, "h")}, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines()[1] == "2025-06-02,2025-06-02 08:00:00"

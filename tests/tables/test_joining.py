"""Several files are one history, whatever each one's dialect, and overlaps count once."""

import datetime

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ownrange.tables.rows import DUPLICATE, REASONS

OLD = "subject,date,HGB,sex\n7,2024-01-15,14.1,M\n7,2024-02-20,14.4,M\n8,2024-02-20,13,F\n"


def history(rows):
    kept = rows.reason != DUPLICATE
    days = rows.times[kept].astype("M8[D]").astype(str)
    return sorted(zip(rows.subjects[kept], days, rows.values[kept], strict=True))


@pytest.fixture
def newer(tmp_path):
    """One export in several forms. It repeats a row of `OLD`, and adds one."""
    days = [datetime.date(2024, 2, 20), datetime.date(2024, 3, 25)]
    data = {"Subject": [7.0, 7.0], "HGB": pa.array([14.4, 18.925], pa.float32()), "date": days}
    pq.write_table(pa.table(data), tmp_path / "new.parquet")
    book = openpyxl.Workbook()
    for row in [("hgb", "Patient", "Date"), (14.4, 7, days[0]), (18.925, 7, days[1])]:
        book.active.append(row)
    book.save(tmp_path / "new.xlsx")
    return {
        "german": "Export\n\nHGB;Sample date;Subject\n14,40;20.02.2024;7\n18,925;25.03.2024;7\n",
        "american": "n,date,subject,HGB\n1,2/20/24 8:30 am,7,14.4\n2,3/25/24 9:00 am,7,18.925\n",
        "parquet": tmp_path / "new.parquet",
        "workbook": tmp_path / "new.xlsx",
    }


@pytest.mark.parametrize("form", ["german", "american", "parquet", "workbook"])
def test_two_exports_read_like_one_joined_file(load, newer, form):
    options = {"values": ["HGB"], "stratum": "sex"}
    (joined,) = load(OLD + "7,2024-03-25,18.925,M\n", **options)
    (rows,) = load(OLD, newer[form], **options)
    assert history(rows) == history(joined)
    assert (rows.original.tolist(), rows.strata.tolist()) == ([0, 1, 2, 1, 4], list("MMFMM"))
    assert history(load(newer[form], OLD, **options)[0]) == history(joined)


def test_an_option_settles_the_file_in_doubt_and_spares_the_others(load, newer):
    doubtful = "subject\tdate\tHGB\n7\t03/04/2024\t14,125\n"
    with pytest.raises(ValueError, match=r"data1\.csv, row 2, column 'HGB'.*--decimal"):
        load(OLD, doubtful)
    with pytest.raises(ValueError, match=r"data1\.csv, row 2, column 'date'.*--date-format"):
        load(OLD, doubtful, dialect={"decimal": "comma"})
    files = newer["american"], newer["workbook"], doubtful
    (rows,) = load(*files, values=["HGB"], dialect={"decimal": "comma", "date_format": "dmy"})
    assert history(rows)[1:] == [("7", "2024-03-25", 18.925), ("7", "2024-04-03", 14.125)]


def test_each_file_has_its_own_unit(load):
    (rows,) = load(
        "id,day,HGB (g/dL)\na,1,14.1\na,2,14.4\n", "id,day,HGB (g/L)\na,2,144\na,3,139\n"
    )
    np.testing.assert_array_equal(rows.values, [14.1, 14.4, np.nan, 13.9])


def test_samples_that_agree_are_matched_one_to_one(load):
    header = "id,day,sample,value\n"
    (rows,) = load(header + "a,1,x,5\na,1,y,5\n", header + "a,1,x,5\na,1,y,5\na,1,z,5\na,1,w,6\n")
    assert rows.original.tolist() == [0, 1, 0, 1, 4, 5]


def test_a_later_verdict_on_a_sample_holds_for_its_earlier_copy(load):
    (rows,) = load(
        "id,day,value\na,1,5\na,2,6\n", "id,day,value,valid,exclude\na,1,5,no,\na,2,6,,x\n"
    )
    assert [REASONS[code] for code in rows.reason] == ["invalid", "", "invalid", "duplicate"]
    assert rows.exclude[1]


def test_a_file_with_nothing_new_adds_nothing(load):
    assert history(load(OLD, "subject,date,HGB\n")[0]) == history(load(OLD)[0])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("subject,date,Hb\n7,2024-03-25,14\n", r"data1\.csv has nothing under 'HGB'"),
        ("subject,drawn,HGB\n7,2024-03-25,14\n", r"data1\.csv has nothing under 'date'"),
        ("who,date,HGB\n7,2024-03-25,14\n", r"data1\.csv, row 2, column 'subject'"),
        ("subject,day,HGB\n7,70,14\n", "counts time in another way"),
        ("subject,date,HGB\n007,2024-03-25,14\n", "'007' looks like '7'"),
    ],
)
def test_files_that_do_not_fit_together_are_refused(load, other, message):
    with pytest.raises(ValueError, match=message):
        load(OLD, other, values=["HGB"])


def test_without_times_an_overlap_cannot_be_known(load):
    assert len(load("id,value\na,1\n", "id,value\nb,1\n")[0].values) == 2
    with pytest.raises(ValueError, match=r"several files.*--time"):
        load("id,value\na,1\n", "id,value\na,1\n")

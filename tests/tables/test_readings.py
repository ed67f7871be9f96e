"""Columns find their roles, and a file becomes the arrays of each marker."""

import numpy as np
import pytest

from ownrange.tables import Columns, ReadingsFile, open_table
from ownrange.tables.rows import REASONS


def test_a_long_file_gives_each_marker_its_rows_and_unit(load):
    text = (
        "Patient ID,Analyte,Result,Units\n"
        "a,ALT,20,U/L\na,PSA,<0.1,ng/mL\nb,alt,30,IU/l\nb,PSA,2,µg/L\nb,PSA,,mg\n"
    )
    alt, psa = load(text)
    assert (alt.marker, alt.unit, alt.index.tolist()) == ("ALT", "U/L", [0, 2])
    assert (psa.unit, psa.censored.tolist()) == ("ng/mL", [-1, 0, 0])
    assert [readings.marker for readings in load(text, only=["psa"])] == ["PSA"]
    with pytest.raises(ValueError, match=r"row 5.*'PSA' is in 'U/L' here and in 'ng/mL' in row 3"):
        load(text.replace("µg/L", "U/L"))


def test_a_wide_file_takes_units_from_headers_and_columns(load):
    hgb, ret = load("id,HGB (g/dL),RET,RET unit\na,14,1.1,%\n", values=["hgb", "ret"])
    assert (hgb.marker, hgb.unit, ret.marker, ret.unit) == ("HGB", "g/dL", "RET", "%")


def test_exclusion_validity_and_duplicates(load):
    (readings,) = load(
        "id,day,value,exclude,valid\n"
        "a,1,1.0,,yes\na,2,1.1,x,\na,3,9,no,invalid\na,1,1.0,,yes\na,1,1.2,,yes\na,4,clot,,\n"
    )
    assert readings.exclude.tolist() == [False, True, False, False, False, False]
    reasons = [REASONS[code] for code in readings.reason]
    assert reasons == ["", "", "invalid", "duplicate", "", "unreadable"]
    np.testing.assert_array_equal(readings.values, [1, 1.1, np.nan, np.nan, 1.2, np.nan])
    assert readings.original[3] == 0
    with pytest.raises(ValueError, match="row 2, column 'exclude': 'maybe' is neither"):
        load("id,value,exclude\na,1,maybe\n")


def test_equal_rows_without_times_are_separate_readings(load):
    assert load("id,value\na,1\na,1\n")[0].values.tolist() == [1, 1]


def test_resolution_is_a_number_or_a_column(load):
    text = "id,value,step\na,1,0.1\na,2,\n"
    assert load(text, resolution="0.5")[0].resolution == 0.5
    np.testing.assert_array_equal(load(text, resolution="step")[0].resolution, [0.1, np.nan])


def test_doubtful_dates_are_an_error_only_when_they_matter(load):
    same_order = "id,date,value\na,03/04/2024,1\na,05/06/2024,2\nb,04/03/2024,2\n"
    (readings,) = load(same_order)
    assert readings.times[0] < readings.times[1]
    with pytest.raises(ValueError, match="--date-format"):
        load(same_order, gaps_matter=True)
    with pytest.raises(ValueError, match=r"row 2.*--date-format"):
        load(same_order.replace("b,", "a,"))


def test_dates_are_found_by_content_and_joined_to_a_clock(load):
    (readings,) = load("id,Born (DOB),Prélèvement,value\na,1990-01-01,2024-01-02,1\n")
    assert readings.times[0] == np.datetime64("2024-01-02")
    (readings,) = load("id,date,time,value\na,2024-01-02,9:30,1\na,2024-01-02,,1\n")
    assert readings.times[0] == np.datetime64("2024-01-02T09:30")
    assert readings.times[1] == np.datetime64("2024-01-02")
    for text in ("id,Datum,value\na,20240102,1\n", "id,taken,time,value\na,2024-01-02,0:00,1\n"):
        assert load(text)[0].times[0] == np.datetime64("2024-01-02")


def test_a_spreadsheets_serial_numbers_are_dates(load):
    assert load("id,date,value\na,45322.5,1\n")[0].times[0] == np.datetime64("2024-01-31T12:00")
    assert load("id,day,value\na,45322.5,1\n")[0].times[0] == 45322.5


@pytest.mark.parametrize("people", ["xxyy", "1122"])
def test_several_people_are_not_taken_for_one(load, people):
    text = "proband,day,value\n" + "".join(f"{p},{day},1.{day}\n" for day, p in enumerate(people))
    with pytest.raises(ValueError, match="'proband' may tell people apart"):
        load(text)
    assert len(set(load(text, one_subject=True)[0].subjects)) == 1


@pytest.mark.parametrize(
    ("header", "people"),
    [("Name", ["x", "", "y", ""]), ("Patient label", "xxyy"), ("proband", ["x", "x", "y", ""])],
)
def test_merged_cells_and_gaps_do_not_hide_several_people(load, header, people):
    text = f"{header},day,value\n" + "".join(f"{p},{day},1.5\n" for day, p in enumerate(people))
    with pytest.raises(ValueError, match="may tell people apart"):
        load(text)


def test_one_person_needs_no_subject_column(load):
    (readings,) = load("date,hgb,lab\n2024-01-01,14,A\n2024-02-01,15,A\n2024-03-01,14,B\n")
    assert (readings.marker, len(set(readings.subjects))) == ("hgb", 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,value\na,1\n,2\n", "row 3, column 'id': the cell is empty"),
        ("id,value\n1.23457E+11,1\n", "rounded by a spreadsheet"),
        ("id,value\na,1\na,2\nTotal,3\n", "row 4.*summary row"),
        ("id,day,value\na,1,1\na,2,2\nMittelwert,1.5,1.5\n", "row 4.*summary row"),
        ("id,x,y\na,1,2\n", "--value"),
        ("id,value\na,high\n", "is not a number"),
        ("id,marker,value\na,ALT,1\na,,2\n", "row 3, column 'marker'"),
        ("id,taken,sent,value\na,2024-01-01,2024-01-02,1\n", "--time"),
        ("id,taken,time,value\na,2024-01-01,0800,1\n", "'time', 'taken'.*--time"),
        ("id,year,month,day,value\na,2024,1,31,1\n", "'day', 'month'.*--time"),
        ("id,date,value\na,010324,1\na,150124,1\n", "'010324' is not a date"),
    ],
)
def test_what_cannot_be_decided_is_refused(load, text, message):
    with pytest.raises(ValueError, match=message):
        load(text)


def test_chosen_columns_come_as_numbers_labels_or_typed_text(load):
    text = "id,value,Age,lab,site,code\na,1,30.5,North,1,007\nb,2,,north.,2,\nb,3,41,NA,2,1.50\n"
    (rows,) = load(text, covariates=["age", "lab", "site"], categorical=["site"], shown=["code"])
    np.testing.assert_array_equal(rows.covariates["age"], [30.5, np.nan, 41])
    assert rows.covariates["lab"].tolist() == ["North", "North", None]
    assert rows.covariates["site"].tolist() == ["1", "2", "2"]
    assert rows.take(rows.subjects == "b").shown["code"].tolist() == [None, "1.50"]


def test_public_data_needs_no_new_option(load, shared):
    data = shared / "data"
    assert len(load(data / "trial_labs.csv", gaps_matter=True)) == 6
    for name, columns in {
        "hdl": {"stratum": "sex"},
        "renal": {"values": ["gfr", "haematocrit"]},
        "psa": {"values": ["marker1"], "time": "age"},
        "ipop": {"values": ["HSCRP", "ALT", "EGFR"], "time": "day"},
        "blood_passport": {"values": ["HGB"]},
    }.items():
        assert np.isfinite(load(data / f"{name}.csv", gaps_matter=True, **columns)[0].values).any()


def test_parts_hold_every_row_once_and_never_split_a_subject(tmp_path):
    rows = "".join(f"s{i % 37},{'AB'[i % 2]},{i}\n" for i in range(1000))
    (tmp_path / "data.csv").write_text("subject,marker,value\n" + rows)
    with open_table(tmp_path / "data.csv") as table:
        groups = list(ReadingsFile(table, Columns()).by_subjects(100))
    assert len(groups) > 6
    assert all(set(a.subjects) == set(b.subjects) for a, b in groups)
    parts = [rows for group in groups for rows in group]
    assert sorted(np.concatenate([part.index for part in parts])) == list(range(1000))
    assert sum(len(set(part.subjects)) for part in parts) == 2 * 37
    for part in parts:
        np.testing.assert_array_equal(part.values, part.index)
        ordered = list(zip(part.subjects, part.index, strict=True))
        assert ordered == sorted(ordered)

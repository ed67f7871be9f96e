"""Is this one marker, is it a history, and are these times? And the options that answer."""

import numpy as np
import pytest

from ownrange.tables import grid, load_readings, open_table
from ownrange.tables.rows import REASONS


def table(header, *rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def two_groups(column, labels, factor, people=3, same_day=False):
    """Each person has four readings under the first label, and four under the second."""
    random = np.random.default_rng(0)
    rows = [
        (f"p{p}", 10 * (2 * visit + k * (not same_day)), label, f"{value:.3f}")
        for p in range(people)
        for visit in range(4)
        for k, label in enumerate(labels)
        for value in [(5 + p) * factor**k * random.lognormal(0, 0.03)]
    ]
    return table(f"subject,day,{column},value", *rows)


def step(column, factor):
    """One person's values change for good, on the day that the label does."""
    rows = [("a", n, "AB"[n // 4], (5 + n % 3 / 10) * factor ** (n // 4)) for n in range(8)]
    return table(f"subject,day,{column},value", *rows)


SPECIMENS = table(
    "USUBJID,LBTESTCD,LBSPEC,LBORRES,LBDY",
    *(("s", "GLUC", "SERUM", 92, 1), ("s", "GLUC", "URINE", 15, 9), ("s", "GLUC", "Serum", 97, 20)),
    ("s", "GLUC", "SERUM", 240, 30),
)


@pytest.mark.parametrize(
    ("text", "column"),
    [
        (SPECIMENS, "LBSPEC"),
        (two_groups("itemid", (50983, 50902), 0.73), "itemid"),
        (two_groups("itemid", (50861, 50878), 1.0, same_day=True), "itemid"),
        (two_groups("Herkunft", ("Nord", "Süd"), 1.6), "Herkunft"),
        (step("lab", 10), "lab"),
        (step("assay", 1.6), "assay"),
        (two_groups("code", ("NA+", "CL-"), 0.73, same_day=True), "code"),
        (two_groups("unit", ("g/dL", "mg/L"), 3), "unit"),
    ],
    ids=lambda given: given[-12:],
)
def test_pooled_tests_get_a_question(load, text, column):
    with pytest.raises(ValueError, match=f"column '{column}'.*--where.*--marker.*--ignore"):
        load(text)
    assert len(load(text, ignore=[column])) == 1


@pytest.mark.parametrize(
    "text",
    [
        two_groups("lab", ("north", "south"), 1.12),
        step("lab", 4),
        two_groups("replicate", ("A", "B"), 1.0, same_day=True),
        two_groups("specimen", ("serum", "plasma"), 1.05),
        two_groups("LBNRIND", ("within", "above"), 10),
        two_groups("on", ("no", "yes"), 10),
        two_groups("phase", ("run-in", "gel"), 10),
        table("id,day,lab,value", ("a", 1, "A", 1), ("a", 2, "A", 1.1), ("a", 3, "B", 9)),
    ],
    ids=lambda given: given[:25],
)
def test_a_column_that_marks_high_readings_or_a_small_bias_is_no_second_marker(load, text):
    assert len(load(text)[0].values) == text.count("\n") - 1


def test_one_stray_specimen_is_found_among_many_people(load):
    rows = [(p, day, "blood", 14 + day % 3 / 10) for p in range(500) for day in range(4)]
    with pytest.raises(ValueError, match="'blood' and 'plasma'"):
        load(table("id,day,specimen,value", *rows, (377, 9, "plasma", 0.02)))


def test_where_and_a_second_marker_column_settle_it(load):
    (serum,) = load(SPECIMENS, where=["lbspec = serum"])
    assert (serum.index.tolist(), serum.values.tolist()) == ([0, 2, 3], [92, 97, 240])
    both = load(SPECIMENS, marker=["LBTESTCD", "LBSPEC"])
    assert [(m.marker, len(m.values)) for m in both] == [("GLUC SERUM", 3), ("GLUC URINE", 1)]
    (early,) = load(SPECIMENS, where=["LBDY=1", "LBDY=9", "LBDY=20", "LBSPEC=SERUM"])
    assert early.index.tolist() == [0, 2]
    with pytest.raises(ValueError, match=r"no row has 'CSF'.*'SERUM'"):
        load(SPECIMENS, where=["LBSPEC=CSF"])
    with pytest.raises(ValueError, match="COLUMN=VALUE"):
        load(SPECIMENS, where=["LBSPEC"])


def test_rows_that_where_leaves_out_need_not_be_readable(load):
    text = 'id,date,kind,value\na,2024-01-31,x,1.5\n,never,y,"1,234"\n'
    assert load(text, where=["kind=x"])[0].values.tolist() == [1.5]


def test_two_units_point_to_the_column_that_names_the_tests(load):
    rows = [(n, 7, n // 2, (101, 102)[n % 2], 9, ("g/dL", "K/uL")[n % 2]) for n in range(6)]
    with pytest.raises(ValueError, match="--marker 'itemid'"):
        load(table("event,subject_id,day,itemid,valuenum,valueuom", *rows))


@pytest.mark.parametrize("slip", ["anna b", "ANNA B", "Anna B.", "Anna-B", "AnnaB"])
def test_subjects_that_look_alike_get_a_question(load, slip):
    text = table("id,day,value", ("Anna B", 1, 1), (slip, 2, 1), ("Anna B", 3, 1))
    with pytest.raises(ValueError, match=r"row 3, column 'id'.*'Anna B'.*--lookalikes"):
        load(text)
    assert set(load(text, dialect={"lookalikes": "same"})[0].subjects) == {"Anna B"}
    assert len(set(load(text, dialect={"lookalikes": "different"})[0].subjects)) == 2


def test_invisible_and_full_width_characters_never_split_a_person(load):
    spellings = ["P 01", "P\xa001", "P  01", "\ufeffP 01", "P \u200b01", "P 0\xad1", "Ｐ　０１"]
    others = ["1-11", "11-1", "A+", "A-", "A"]
    (rows,) = load(table("id,day,value", *((s, n, 1) for n, s in enumerate(spellings + others))))
    assert rows.subjects.tolist() == ["P 01"] * len(spellings) + others


def test_a_marker_or_a_stratum_is_one_in_any_spelling(load):
    rows = [
        ("a", 1, "HGB", "M"),
        ("a", 2, "hgb.", "Male"),
        ("a", 3, "HGB", "M"),
        ("a", 4, "HGB", ""),
    ]
    rows += [("b", 1, "HGB", ""), ("b", 2, "ＨＧＢ", "female")]
    text = table("id,day,marker,sex,value", *((*row, 14) for row in rows))
    (found,) = load(text, stratum="sex")
    assert (found.marker, found.strata.tolist()) == ("HGB", ["M"] * 4 + ["female"] * 2)
    with pytest.raises(ValueError, match="row 8, column 'sex': the cell is empty"):
        load(text + "c,1,HGB,,14\n", stratum="sex")


@pytest.mark.parametrize("column", ["name", "proband"])
def test_row_numbers_are_not_taken_for_subjects(load, column):
    text = table(f"id,{column},day,value", *((n, f"P{n % 3}", n // 3, 1.1) for n in range(12)))
    with pytest.raises(ValueError, match=f"'id' has a second reading, but '{column}'.*--subject"):
        load(text)
    assert len(set(load(text, subject="id")[0].subjects)) == 12


def test_a_survey_with_one_reading_a_person_runs(load):
    rows = [
        (
            n,
            f"N{min(n, 37)}",
            "FM"[n % 2],
            f"S{n // 10}",
            30 + n % 7,
            f"2024-01-{n % 28 + 1:02}",
            1.1,
        )
        for n in range(40)
    ]
    assert len(set(load(table("id,name,sex,site,age,date,value", *rows))[0].subjects)) == 40


@pytest.mark.parametrize(
    ("text", "message", "answer"),
    [
        ("id,year,value\na,2021,3\na,2020,1\n", "'year' runs against.*--time",
         {"time": "year", "time_unit": "years"}),
        ("id,visit,value\na,V2,3\na,V1,1\n", "'visit' runs against", {"ignore": ["visit"]}),
        ("id,Jahr,value\na,24,3\na,23,1\na,22,1\na,21,1\n", "'Jahr' runs", {"time": "Jahr"}),
        ("id,saved,value\na,2024-01-01,1\na,2024-01-01,3\n", "'saved'.*one day.*--time",
         {"ignore": ["saved"]}),
        ("id,date,week,value\na,2024-01-01,1,1\na,2024-01-01,2,3\n", "one day, while 'week'",
         {"time": "week", "time_unit": "weeks"}),
        ("id,time,value\na,1500000000,1\na,1600000000,3\n", "'time'.*life.*--time-unit",
         {"time_unit": "seconds"}),
        ("id,Time (h),value\na,0,1\na,48,3\n", "says hours.*--time-unit hours",
         {"time_unit": "hours"}),
    ],
)  # fmt: skip
def test_a_doubtful_order_of_readings_gets_a_question(load, text, message, answer):
    with pytest.raises(ValueError, match=message):
        load(text, gaps_matter=True)
    assert load(text, gaps_matter=True, **answer)[0].values.max() == 3


@pytest.mark.parametrize(
    "text",
    [
        "id,year,weight,value\na,2020,80,1\na,2021,79,1\na,2022,78,1\nb,2019,70,1\n",
        "id,year,month,fasting hours,value\na,2020,11,9,1\na,2020,12,12,1\na,2021,1,8,1\n",
        "id,date,replicate,value\na,2024-01-01,1,1\na,2024-01-01,2,1.1\n",
        "id,date,value\na,2110-05-01,1\na,2110-06-01,1\nb,2205-03-01,1\nb,2205-04-01,1\n",
        "id,date,value\na,1985-03-01,1\na,2020-01-01,1\na,2021-01-01,1\na,2100-01-01,1\n",
    ],
)
def test_good_histories_get_none(load, text):
    assert not load(text, gaps_matter=True)[0].reason.any()


@pytest.mark.parametrize(
    "day", ["1900-01-01", "1970-01-01", "1924-03-05", "2099-12-31", "2204-03-05"]
)
def test_a_date_far_from_all_others_is_named(load, day):
    text = table("id,date,value", ("a", "2024-01-09", 1), ("a", day, 2), ("a", "2024-05-01", 1))
    with pytest.raises(ValueError, match=r"row 3.*--missing"):
        load(text)
    assert np.isnat(load(text, dialect={"missing": [day]})[0].times).tolist() == [0, 1, 0]


def test_a_date_without_its_day_has_a_status_and_an_hour_is_read(load):
    cells = ["2024-01-10", "2024-03", "2024", "2024---15", "UN-APR-2024", "2024-05-10T08"]
    (rows,) = load(table("id,LBDTC,value", *(("a", cell, 1) for cell in cells)))
    assert [REASONS[code] for code in rows.reason] == ["", *["undated"] * 4, ""]
    assert rows.times[-1] == np.datetime64("2024-05-10T08:00")


def test_years_of_two_digits_stay_in_one_century(load):
    for first in (26, 66, 97):
        rows = [("a", f"3/15/{(first + n) % 100:02}", 1) for n in range(6)]
        gaps = np.diff(load(table("id,date,value", *rows))[0].times) / np.timedelta64(1, "D")
        assert set(gaps) == {365, 366}


def test_durations_are_read_in_their_own_unit(load):
    text = table(
        "id,time,value", ("a", "0 days", 1), ("a", "14 days 12:00:00", 1), ("a", "36 h", 1)
    )
    assert load(text)[0].times.tolist() == [0, 14.5, 1.5]
    assert load(text, time_unit="hours")[0].times.tolist() == pytest.approx([0, 348, 36])


def repeating(value="1.5", date="2020-01-05", sign=""):
    """Columns with a few texts between many rows, and an odd cell in the last row alone."""
    rows = [(f"p{n // 4}", f"2020-01-0{1 + n % 4}", "", 1 + n % 2) for n in range(40)]
    return table("subject,date,op,value", *rows, ("p0", date, sign, value))


@pytest.mark.parametrize(
    "text",
    [
        repeating(),
        *(repeating(value) for value in ('"1,5"', '"1,234"', "<1", "1.5 H", "１", "clotted", "NA")),
        *(repeating(date=date) for date in ("1900-01-01", "2020-13-01", "5 Jan 2020", "2020", "")),
        repeating(date="5 Jan 2020 08:30"),
        repeating("", date="1900-01-01"),
        repeating(sign="<"),
    ],
)
def test_a_columns_distinct_texts_show_all_that_its_rows_do(tmp_path, monkeypatch, text):
    def outcome():
        try:
            (rows,), notes = load_readings(tmp_path / "in.csv")
        except ValueError as error:
            return str(error)
        return vars(rows), notes

    (tmp_path / "in.csv").write_text(text, encoding="utf-8")
    by_rows = outcome()
    monkeypatch.setattr(grid, "SAMPLE_ROWS", 20)
    with open_table(tmp_path / "in.csv") as opened:
        assert opened.space.row(f"SELECT count(*) FROM {opened.cases_sql('c3 > 0')}") == (3,)
    np.testing.assert_equal(outcome(), by_rows)

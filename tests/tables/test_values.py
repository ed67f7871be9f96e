"""What laboratories write in and beside a value's cell: flags, units, signs and zeros."""

import numpy as np
import pytest

from ownrange.tables import open_table
from ownrange.tables.rows import REASONS

nan = np.nan


def series(cells, header="id,day,value", subject="a"):
    rows = "".join(f'{subject},{day},"{cell}"\n' for day, cell in enumerate(cells))
    return f"{header}\n{rows}" if header else rows


def test_a_flag_or_a_stop_beside_a_value_does_not_hide_it(load):
    cells = [
        *("18.9 H", "18.9H", "18.9 L", "18.9 HH", "18.9*", "*18.9", "18.9 ↑", "↓18.9", "18,9 (H)"),
        *("18.9 high", "H 18.9", "18.9.", "１８．９", "18\u200b.9", "'18.9", "=18.9", "18.9 H *"),
    ]
    (rows,) = load(series([*cells, "> 18.9 H"]))
    assert rows.values.tolist() == [18.9] * (len(cells) + 1)
    assert rows.censored.tolist() == [0] * len(cells) + [1]


def test_other_text_beside_a_number_leaves_it_unreadable(load):
    cells = ["14 see note", "14-15", "1/2", "14 n/a", "14.1 14.2", "2+", "1:80", "12.3.24."]
    (rows,) = load(series(["14.1"] * 9 + cells))
    assert [REASONS[code] for code in rows.reason[9:]] == ["unreadable"] * len(cells)


@pytest.mark.parametrize("unit", ["g/dL", "%", "10^9/L", "fL", "L/L", "mL/min/1.73m2"])
def test_a_unit_in_the_cell_is_as_in_a_column(load, unit):
    (rows,) = load(series([f"14.1 {unit}", f"<3 {unit} L", "15"]))
    assert (rows.values.tolist(), rows.unit) == ([14.1, 3, 15], unit)


def test_units_that_differ_by_a_prefix_are_converted_exactly(load):
    text = "id,day,value,unit\na,1,14.1,g/dL\na,2,141.3,g/L\na,3,14.4,g/dl\na,4,13900,mg/dL\n"
    (rows,) = load(text, resolution="1")
    assert (rows.values.tolist(), rows.unit) == ([14.1, 14.13, 14.4, 13.9], "g/dL")
    assert rows.resolution.tolist() == [1, 0.1, 1, 0.001]
    np.testing.assert_allclose(rows.in_own_unit(rows.values), [14.1, 141.3, 14.4, 13900])
    with pytest.raises(ValueError, match=r"row 6, column 'unit': there is no unit here"):
        load(text + "a,5,14,\n")


def test_one_sample_in_two_units_is_not_read_as_plain_numbers(tmp_path):
    (tmp_path / "data.csv").write_text(series(["14 g/dL", "140 g/L"]))
    with open_table(tmp_path / "data.csv") as table, pytest.raises(ValueError, match="row 3"):
        table.measurements("value")


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("id,day,HGB,qualifier", "a,1,14,\na,2,15,=\na,3,20,>\na,4,3,<=\n"),
        ("id,day,op,value,age", "a,1,,14,30\na,2,=,15,30\na,3,>,20,30\na,4,<,<3,30\n"),
        ("id,day,value_as_number,operator_concept_id", "a,1,14,0\na,2,15,4172703\na,3,20,4172704\n"
         "a,4,3,4171756\n"),
        ("id,day,AVAL,AVALC", "a,1,14,14\na,2,15,\na,3,,>20\na,4,1.5,<3\n"),
        ("id,day,value,valuenum", "a,1,___,14\na,2,15,15\na,3,>20,\na,4,<3,\n"),
    ],
)  # fmt: skip
def test_a_sign_in_another_column_censors_the_value(load, header, rows):
    (found,) = load(f"{header}\n{rows}")
    assert (found.values.tolist(), found.censored.tolist()) == ([14, 15, 20, 3], [0, 0, 1, -1])


def test_a_sign_censors_only_the_column_it_belongs_to(load):
    text, both = "id,day,ALT,AST,sign\na,1,5,20,<\na,2,22,21,\n", ["ALT", "AST"]
    with pytest.raises(ValueError, match=r"row 2, column 'sign'.*'ALT qualifier'"):
        load(text, values=both)
    alt, ast = load(text.replace("sign", "ALT qualifier"), values=both)
    assert (alt.censored.tolist(), ast.censored) == ([-1, 0], None)
    assert load("id,value,ref_sign,ref\na,150,<,200\n")[0].censored is None


def test_a_trials_derived_rows_are_kept_from_testing_and_its_dates_filled_in(load):
    (rows,) = load(
        "USUBJID,PARAMCD,AVAL,ADT,ADTM,DTYPE\n"
        "s,K,4.1,2023-01-10,2023-01-10T09:30,\ns,K,4.3,2023-02-10,,\ns,K,4.3,2023-03-10,,LOCF\n"
    )
    assert [REASONS[code] for code in rows.reason] == ["", "", "derived"]
    assert rows.times[:2].astype("M8[m]").astype(str).tolist() == [
        *("2023-01-10T09:30", "2023-02-10T00:00")
    ]


@pytest.mark.parametrize(
    ("cells", "steps"),
    [
        (["0.101", "0.112", "0.200", "0.180"], [nan, nan, 0.001, 0.001]),
        (["0,101", "0,200"], [nan, 0.001]),
        (["0.100", "0.200", "0.100"], [nan] * 3),  # a format pads values rounded to 0.1
        (["0.110", "0.200"], [nan, 0.01]),
        (["0.200", "0.101"], [nan, nan]),  # no later reading changes an earlier result
        (["0.101", "0.100", "0.100", "0.100", "0.200"], [nan, 0.001, 0.001, 0.001, nan]),
        (["0.101", "0.2", "<0.100"], [nan] * 3),
        (["987.5", "1,200", "990.0"], [nan, nan, 0.1]),
    ],
)
def test_typed_zeros_count_where_the_subject_uses_that_digit(load, cells, steps):
    other = series(["0.123", "0.120"], header="", subject="b")
    (rows,) = load(series(cells) + other)
    np.testing.assert_array_equal(rows.resolution, [*steps, nan, 0.001])


def test_typed_zeros_follow_time_and_give_way_to_a_stated_step(load):
    text = "id,day,value,step\na,2,0.200,\na,1,0.101,\na,3,0.300,0.1\n"
    np.testing.assert_array_equal(load(text)[0].resolution, [0.001, nan, 0.001])
    np.testing.assert_array_equal(load(text, resolution="step")[0].resolution, [0.001, nan, 0.1])
    assert load(text, resolution="0.1")[0].resolution == 0.1

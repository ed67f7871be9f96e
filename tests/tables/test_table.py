"""A file as users save it reads like a clean one, or gets a message that names the cause."""

import csv
import datetime
import io
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ownrange.tables import Dialect, open_table
from ownrange.tables.formats import archives, delimited

CLEAN = "subject,date,value\n007,2024-01-15,1.5\nMüller,2024-02-20,0.25\nNA,2024-03-05,12\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SPELLINGS = {
    "clean": CLEAN.encode(),
    "mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": SEMICOLONS.replace("\n", "\r\n").encode("cp1252"),
    "mac": CLEAN.replace("\n", "\r").encode(),
    "mixed ends": CLEAN.replace("\n", "\r\n", 2).encode(),
    "pipes": CLEAN.replace(",", "|").encode(),
    "title": ("Export, final\n\n" + CLEAN).encode(),
    "padded title": ("Export,,\nCreated:,2024-05-01,\n,,\n" + CLEAN).encode(),
    "title and decimal commas": ("Lab, central\nsep=;\n" + SEMICOLONS).encode(),
    "empty rows": (CLEAN.replace("\n", "\n\n  \n", 2) + ",,\n").encode(),
    "spaces": CLEAN.replace(",", " ,\xa0").encode(),
    "quotes": CLEAN.replace("007,", ' "007" ,').encode(),
    "letter case": CLEAN.replace("subject,date,value", "SUBJECT,Date,Value").encode(),
    "trailing separator": CLEAN.replace("\n", ",\n").encode(),
    "joined exports": CLEAN.replace("NA,", "\ufeffsubject,date,value\nNA,").encode(),
    "split accent": CLEAN.replace("ü", "u\u0308").encode(),
}


@pytest.fixture(params=["by records", "directly"])
def either_reader(request, monkeypatch):
    if request.param == "directly":
        monkeypatch.setattr(delimited, "DIRECT_FROM_BYTES", 0)


def column(tmp_path, cells, how, separator=",", **dialect):
    path = tmp_path / "column.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("n", "x"), *enumerate(cells)])
    with open_table(path, Dialect(**dialect)) as table:
        return getattr(table, how)("x")


def assert_clean(path, **dialect):
    with open_table(path, Dialect(**dialect)) as table:
        subject, date, value = (table.require(name, "") for name in ("subject", "date", "value"))
        assert len(table.columns) == 3
        assert table.labels(subject).tolist() == ["007", "Müller", "NA"]
        assert table.numbers(value).tolist() == [1.5, 0.25, 12]
        days = table.times(date).astype("datetime64[D]").astype(str).tolist()
        assert days == ["2024-01-15", "2024-02-20", "2024-03-05"]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_like_the_clean_file(tmp_path, spelling, either_reader):
    path = tmp_path / "data.csv"
    path.write_bytes(SPELLINGS[spelling])
    assert_clean(path)


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SPELLINGS["windows"])))
    assert_clean("-")


def test_the_only_accent_may_come_after_megabytes_of_ascii(tmp_path):
    path = tmp_path / "late.csv"
    path.write_bytes(("a,b\n" + f"{'x' * 500},1\n" * 5000 + "Müller,2\n").encode("cp1252"))
    with open_table(path) as table:
        assert table.labels("a")[-1] == "Müller"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "8,2024-04-01,1,2\n", "line 5: 4 fields"),
        (CLEAN + "\n8,1.2\n", "line 6: 2 fields"),
        ("subject,value\nA,1,2\nA,1,3\nA,1,4\nB,2,1\n", "line 2: 3 fields"),
        (CLEAN.replace("007", '"007'), "line 2: a quote is not closed"),
        ("subject,date,value\n", "a header and no rows"),
        ("\n\n", "is empty"),
        ("", "is empty"),
        ("1,2\n3,4\n5,6\n", "no header"),
        ("a,b\n1," + "x" * 1_000_001 + "\n", "line 2: a field is longer than the limit"),
        ("x" * 5_000_000, "line 1: longer than the limit"),
        ("\0\1\2\3", "not a workbook, Parquet, or text"),
    ],
    ids=lambda text: text[-25:],
)
def test_faulty_files_are_refused(tmp_path, text, message, either_reader):
    path = tmp_path / "data.csv"
    path.write_text(text, encoding="utf-8")
    with pytest.raises(ValueError, match=message), open_table(path):
        pass


@pytest.mark.parametrize(
    ("text", "lines"),
    [("Title\na,b\n1,x\n2,y\n\n", [3, 4]), ('a,b\n1,"x\ny"\n\n2,y\n', [2, 5])],
)
def test_row_numbers_are_those_of_an_editor(tmp_path, text, lines, either_reader):
    (tmp_path / "data.csv").write_text(text)
    with open_table(tmp_path / "data.csv") as table:
        assert table.row_numbers().tolist() == lines


def test_one_column_with_decimal_commas(tmp_path):
    (tmp_path / "data.csv").write_text("value\n1,2\n1,35\n2\n")
    with open_table(tmp_path / "data.csv") as table:
        assert table.numbers("value").tolist() == [1.2, 1.35, 2]


def test_a_path_is_no_pattern_and_no_query(tmp_path, either_reader):
    folder = tmp_path / "it's a=b [1]"
    folder.mkdir()
    (folder / "other.csv").write_text(CLEAN)
    (folder / "*.csv").write_text(CLEAN)
    assert_clean(folder / "*.csv")


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,5", "1,234"], {}, [1.5, 1.234]),
        (["1.234", "2.345"], {}, [1.234, 2.345]),
        (["1,234", "2,345"], {"separator": ";"}, [1.234, 2.345]),
        (["987.5", "1,234"], {}, [987.5, 1234]),
        (["1.234,5", "2.345"], {"separator": ";"}, [1234.5, 2345]),
        (["1 234,5", "1'234.5", "−2", "1e-3", "+.5"], {}, [1234.5, 1234.5, -2, 0.001, 0.5]),
        (["987", "1,234"], {"decimal": "point"}, [987, 1234]),
        (["987", "1.234"], {"decimal": "comma"}, [987, 1234]),
        (["NA", "", "n/a", "-", "1"], {}, [np.nan] * 4 + [1]),
        (["-99", "-99.0", "nd", "-990"], {"missing": ["-99", "ND"]}, [np.nan] * 3 + [-990]),
    ],
)
def test_numbers(tmp_path, cells, options, expected):
    np.testing.assert_array_equal(column(tmp_path, cells, "numbers", **options), expected)


@pytest.mark.parametrize(
    ("cells", "separator"),
    [(["987", "1,234"], ","), (["1.3", "1,234"], ","), (["987", "1.234"], ";")],
)
def test_a_mark_that_could_be_either_is_an_error(tmp_path, cells, separator):
    with pytest.raises(ValueError, match=r"row 3, column 'x'.*--decimal"):
        column(tmp_path, cells, "numbers", separator)


def test_censored_and_unreadable_values(tmp_path):
    cells = ["<0.2", "< 0,2", ">1000", "≤1", "1.5", "<LOD", "haemolysed", "1_0", "1.2.3", ""]
    found = column(tmp_path, cells, "measurements")
    np.testing.assert_array_equal(found.values, [0.2, 0.2, 1000, 1, 1.5] + [np.nan] * 5)
    assert found.censored.tolist() == [-1, -1, 1, -1] + [0] * 6
    assert np.flatnonzero(found.unreadable).tolist() == [5, 6, 7, 8]
    assert "row 7 '<LOD', row 8 'haemolysed'" in found.note
    with pytest.raises(ValueError, match=r"row 2, column 'x': '<0\.2' is not an exact number"):
        column(tmp_path, cells, "numbers")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((day, "2024-01-31") for day in ("31/01/2024", "1/31/2024", "31.1.24", "2024/01/31")),
        *((day, "2024-01-31") for day in ("31-Jan-24", "31JAN2024", "20240131", "2024-1-31")),
        ("Wednesday, January 31st, 2024", "2024-01-31"),
        ("03.04.2024", "2024-04-03"),
        ("2024-01-31T23:30:00-05:00", "2024-01-31T23:30"),
        ("2024-01-31 08:05:01.5Z", "2024-01-31T08:05:01.5"),
        ("1/31/2024 12:05 AM", "2024-01-31T00:05"),
        ("1/31/2024 1:05:09 pm", "2024-01-31T13:05:09"),
        ("31JAN2024:13:05:00", "2024-01-31T13:05"),
    ],
)
def test_dates(tmp_path, text, expected):
    times = column(tmp_path, [text, ""], "times")
    assert times[0] == np.datetime64(expected)
    assert np.isnat(times[1])


def test_a_row_of_units_joins_the_header(tmp_path, either_reader):
    path = tmp_path / "data.csv"
    path.write_text("id,HGB,RET,MCV\n,[g/dL],%,fL\na,14,1.1,90\n")
    with open_table(path) as table:
        assert table.columns == ["id", "HGB (g/dL)", "RET (%)", "MCV"]
        assert table.row_numbers().tolist() == [3]
    path.write_text("id,value,unit\na,n/a,g/dL\nb,14,g/dL\n")
    with open_table(path) as table:
        assert table.n_rows == 2


def test_offsets_keep_the_order_of_events(tmp_path):
    cells = ["2024-01-01T10:00+01:00", "2024-01-02T10:00+01:00", "2024-01-02T09:30Z"]
    assert column(tmp_path, cells, "times")[2] == np.datetime64("2024-01-02T10:30")


@pytest.mark.parametrize(
    ("date_format", "expected"), [("dmy", "04-03"), ("%m/%d/%Y", "03-04"), ("DD/MM/YYYY", "04-03")]
)
def test_a_date_format_settles_doubt(tmp_path, date_format, expected):
    with pytest.raises(ValueError, match="--date-format"):
        column(tmp_path, ["03/04/2024"], "times")
    times = column(tmp_path, ["03/04/2024"], "times", date_format=date_format)
    assert times[0] == np.datetime64(f"2024-{expected}")


@pytest.mark.parametrize("bad", ["2024-02-30", "1/31/2024", "soon", "2024-01-01 25:00"])
def test_a_date_that_does_not_fit_is_named(tmp_path, bad):
    with pytest.raises(ValueError, match="row 4, column 'x'"):
        column(tmp_path, ["30/01/2024", "31/01/2024", bad], "times")


@pytest.mark.parametrize(
    ("cells", "first"),
    [(["20110315", "20100620"], "2011-03-15"), (["01032024", "15012024"], "2024-03-01")],
)
def test_dates_in_bare_digits(tmp_path, cells, first):
    assert column(tmp_path, cells, "times")[0] == np.datetime64(first)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["24/01/05", "24/02/03", "23/12/20"], "more than one date"),
        (["15/03/24", "31/04/24"], "'31/04/24' is not a date"),
        (["01.2024", "12.2023"], "is not a date"),
    ],
)
def test_dates_are_not_put_in_a_guessed_order(tmp_path, cells, message):
    with pytest.raises(ValueError, match=message):
        column(tmp_path, cells, "times")


def test_a_matrix_holds_the_columns_in_any_spelling(tmp_path):
    (tmp_path / "data.csv").write_text('a,b,c\n1,"2,5",x\nNA,4,y\n')
    with open_table(tmp_path / "data.csv") as table:
        assert table.numeric_columns() == ["a", "b"]
        np.testing.assert_array_equal(table.matrix(["b", "a"]), [[2.5, 4], [1, np.nan]])


def test_typing_habits_lose_no_value_and_split_no_group_of_a_study(tmp_path):
    text = "arm,case,x,y\nA,yes,1.5.,２\nＡ,No.,2.5,3 H\nB,ＹＥＳ,\u200b3.5,4\n"
    (tmp_path / "data.csv").write_text(text, encoding="utf-8")
    with open_table(tmp_path / "data.csv") as table:
        assert table.numeric_columns() == ["x", "y"]
        assert table.matrix(["x"]).tolist() == [[1.5, 2.5, 3.5]]
        assert table.measurements("y").values.tolist() == [2, 3, 4]
        assert (table.labels("arm").tolist(), table.truths("case").tolist()) == (
            [*"AAB"],
            [1, 0, 1],
        )
    with pytest.raises(ValueError, match="--lookalikes"):
        column(tmp_path, ["Placebo", "placebo."], "labels")


def test_a_panel_of_thousands_of_columns(tmp_path):
    values = np.random.default_rng(0).normal(size=(6, 3000)).round(2)
    lines = [["id", *(f"g{k}" for k in range(3000))]]
    lines += [[f"s{r}", *map(str, row)] for r, row in enumerate(values)]
    (tmp_path / "panel.csv").write_text("\n".join(map(";".join, lines)).replace(".", ","))
    with open_table(tmp_path / "panel.csv") as table:
        np.testing.assert_array_equal(table.matrix(table.numeric_columns()), values.T)
        assert table.labels("id").tolist() == [f"s{r}" for r in range(6)]
        np.testing.assert_array_equal(table.numbers("g7"), values[:, 7])
        with pytest.raises(ValueError, match="row 2, column 'id'"):
            table.matrix(["g1", "id"])


def test_two_columns_of_one_name_are_not_chosen_between(tmp_path):
    (tmp_path / "data.csv").write_text("value,value\n1,2\n")
    with open_table(tmp_path / "data.csv") as table, pytest.raises(ValueError, match="any could"):
        table.find(None, "--value", ["value"])


def make_workbook(path, sheets=("data",)):
    book = openpyxl.Workbook()
    book.active.title = "notes"
    book.active.append(["Exported by the laboratory"])
    for name in sheets:
        sheet = book.create_sheet(name)
        sheet["B2"] = "Results"
        sheet.append([None, "subject", "date", "value"])
        sheet.append([None, "007", datetime.date(2024, 1, 15), 1.5])
        sheet.append([None, "Müller", datetime.datetime(2024, 2, 20, 8), 0.35 - 0.1])
        sheet.append([None, "NA", "2024-03-05", 12])
    book.save(path)
    return path


def test_a_workbook_with_a_title_and_notes(tmp_path):
    assert_clean(make_workbook(tmp_path / "data.xlsx"))
    with open_table(tmp_path / "data.xlsx") as table:
        assert table.row_numbers().tolist() == [4, 5, 6]


def test_two_sheets_of_data_need_a_choice(tmp_path):
    path = make_workbook(tmp_path / "data.xlsx", ["2023", "2024"])
    with pytest.raises(ValueError, match="--sheet"):
        assert_clean(path)
    assert_clean(path, sheet="2024")


def test_workbooks_past_the_limits_are_refused(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "a", 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(ValueError, match="stray far cells"):
        assert_clean(tmp_path / "far.xlsx")
    monkeypatch.setattr(archives, "MOST_UNPACKED_BYTES", 1000)
    with pytest.raises(ValueError, match="unpacks to"):
        assert_clean(make_workbook(tmp_path / "data.xlsx"))


def test_damaged_binary_files_get_a_message(tmp_path):
    with zipfile.ZipFile(tmp_path / "other.xlsx", "w") as archive:
        archive.writestr("a.txt", "text")
    with pytest.raises(ValueError, match="cannot be read as a workbook"):
        assert_clean(tmp_path / "other.xlsx")
    (tmp_path / "cut.parquet").write_bytes(b"PAR1\x15 and then nothing")
    with pytest.raises(ValueError, match="cannot be read as Parquet"):
        assert_clean(tmp_path / "cut.parquet")


def test_parquet_keeps_its_types_and_single_precision_its_digits(tmp_path):
    days = [datetime.date(2024, 1, 15), datetime.date(2024, 2, 20), datetime.date(2024, 3, 5)]
    data = {"subject": ["007", " Müller", "NA"], "date": days, "value": [1.5, 0.25, 12]}
    pq.write_table(pa.table(data), tmp_path / "data.parquet")
    assert_clean(tmp_path / "data.parquet")
    pq.write_table(pa.table({"x": pa.array([0.1, None], pa.float32())}), tmp_path / "f.parquet")
    with open_table(tmp_path / "f.parquet") as table:
        np.testing.assert_array_equal(table.numbers("x"), [0.1, np.nan])


def test_a_folder_of_parquet_with_a_column_in_its_names(tmp_path):
    folder = tmp_path / "run=1" / "data"
    pq.write_to_dataset(pa.table({"site": ["02", "01"], "x": [2, 1]}), folder, ["site"])
    with open_table(folder) as table:
        assert table.columns == ["x", "site"]
        assert table.labels("site").tolist() == ["01", "02"]

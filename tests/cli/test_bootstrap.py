import csv
import io

import numpy as np
import pytest
from cocaine import COCAINE

from ownrange import resampling


@pytest.fixture
def write(tmp_path):
    def call(**columns):
        path = tmp_path / "data.csv"
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
        return path

    return call


@pytest.fixture
def rows(cli):
    def call(*arguments):
        done = cli("bootstrap", *arguments)
        assert done.status == 0, done.err
        return list(csv.DictReader(io.StringIO(done.out)))

    return call


def figures(row):
    return [float(row[name]) for name in ("estimate", "low", "high")]


def test_the_papers_workflow(write, rows):
    path = write(cocaine=COCAINE)
    (interval,) = rows(path, "--statistic", "median")
    assert figures(interval) == [46.7, 23.9, 85.8]
    assert (interval["method"], interval["status"]) == ("bca", "ok")
    assert float(rows(path, "--normality")[0]["ks_p_value"]) == pytest.approx(0.0084, abs=5e-5)
    table = rows(path, "--statistic", "median", "--stability")
    assert [row["n_resamples"] for row in table] == ["50", "100", "500", "1000", "2000"]
    upper = rows(path, "--statistic", "reference-limits")[1]
    assert (upper["high"], upper["n_needed"]) == ("inf", "119")


def test_groups_keep_their_labels_and_an_empty_one_gets_a_status(write, cli):
    path = write(status=["007"] * 45 + ["7", "7"], value=[*COCAINE, "", "NA"])
    done = cli("bootstrap", path, "--group", "status", "--statistic", "median")
    found = list(csv.DictReader(io.StringIO(done.out)))
    assert [(row["status_2"], row["status"]) for row in found] == [("007", "ok"), ("7", "empty")]
    assert figures(found[0]) == [46.7, 23.9, 85.8]
    assert "Left out 2 of 47 rows" in done.err


def test_several_columns(write, rows):
    found = rows(write(a=COCAINE, b=2 * COCAINE), "--value", "a", "--value", "b", "--quantile", 0.5)
    assert [(row["column"], float(row["low"])) for row in found] == [("a", 23.9), ("b", 47.8)]


@pytest.mark.parametrize(("text", "options"), [("<17", []), ("<LOQ", ["--loq", 17])])
def test_values_below_the_loq(write, rows, cli, text, options):
    path = write(value=[x if x >= 17 else text for x in COCAINE])
    third, half = rows(path, "--quantile", 0.3, "--quantile", 0.5, *options)
    assert third["low"] == "< LOQ"
    assert figures(half) == [46.7, 23.9, 85.8]
    refused = cli("bootstrap", path, *options)
    assert refused.status == 2 and "LOQ" in refused.err


def test_designs_reach_the_library(write, rows):
    rng = np.random.default_rng(0)
    x, y = rng.lognormal(size=(2, 30))
    arm, lab = np.tile(["a", "b"], 15), np.repeat(["p", "q"], 15)
    path = write(value=x, before=y, arm=arm, lab=lab)
    expected = {
        ("--paired", "before"): resampling.bootstrap((x, y), paired=True),
        ("--compare", "arm"): resampling.bootstrap((x[::2], x[1::2])),
        ("--strata", "lab"): resampling.bootstrap(x, strata=lab),
    }
    for options, ci in expected.items():
        assert figures(rows(path, *options)[0]) == pytest.approx([ci.estimate, ci.low, ci.high])
    (test,) = rows(path, "--compare", "arm", "--test")
    assert float(test["p_value"]) == resampling.bootstrap_test(x[::2], x[1::2]).p_value


def test_markers_stay_apart_and_subjects_whole(write, rows):
    subject, marker = np.tile(np.arange(10).repeat(3), 2), np.repeat(["ALT", "AST"], 30)
    value = np.random.default_rng(0).normal(subject, 0.1)
    path = write(subject=subject, analyte=marker, value=value)
    whole, single = rows(path), rows(path, "--independent")
    assert [row["analyte"] for row in whole] == ["ALT", "AST"]
    assert float(whole[0]["standard_error"]) > 1.5 * float(single[0]["standard_error"])


def test_a_difference_names_its_direction(write, rows):
    path = write(value=COCAINE[:40], before=COCAINE[5:], arm=["treated"] * 20 + ["control"] * 20)
    (arms,), (pairs,) = rows(path, "--compare", "arm"), rows(path, "--paired", "before")
    assert arms["difference"] == "control less treated" and float(arms["estimate"]) > 0
    assert pairs["difference"] == "value less before" and float(pairs["estimate"]) < 0
    assert "difference" not in rows(path, "--paired", "before", "--statistic", "correlation")[0]


def test_a_repeated_label_is_no_summary_row(write, rows):
    assert rows(write(fraction=["total"] * 45, value=COCAINE))[0]["n"] == "45"


def test_a_summary_with_no_label_is_refused(write, cli):
    total = cli("bootstrap", write(value=[*COCAINE, round(sum(COCAINE), 6)]))
    assert total.status == 2 and "row 47" in total.err and "summary row" in total.err
    mean = write(sample=[*(f"s{k}" for k in range(45)), ""], value=[*COCAINE, np.mean(COCAINE)])
    assert "summary row" in cli("bootstrap", mean).err


def test_calibration(write, rows):
    x = np.repeat([5, 10, 50, 100, 500, 1000], 2)
    y = 0.01 * x * np.random.default_rng(0).normal(1, 0.02, 12)
    found = rows(
        write(level=x, ratio=y), "--calibrate", "level", "--weights", "1/x", "--unknown", 2
    )
    assert [row["statistic"] for row in found] == ["intercept", "slope", "concentration at 2"]
    assert float(found[2]["low"]) < 200 < float(found[2]["high"])


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        ({"value": [1, 2, "haemolysed", 4]}, [], "row 4"),
        ({"case": ["a", "b", "c", "Mean:"], "value": [1, 2, 6, 3]}, [], "row 5"),
        ({"value": [1, 2]}, ["--quantile", 95], "--quantile"),
        ({"value": [1, 2]}, ["--confidence", 95], "--confidence"),
        ({"value": [1, 2, "inf", 4]}, [], "row 4"),
        ({"a": [1, 2, 3], "b": [1, "-Inf", 2]}, ["--value", "a", "--paired", "b"], "row 3"),
        ({"value": [1, 2, "<LOD", 4]}, [], "--loq"),
        ({"value": [1, 2, "<1", 4]}, ["--test"], "row 4"),
        ({"value": [1, 2, 3], "unit": ["g/L", "g/dL", "g/L"]}, [], "units"),
        ({"a": [1, 2], "b": [3, 4]}, [], "--value"),
        ({"value": [1, 2, 3], "arm": list("abc")}, ["--compare", "arm"], "two labels"),
        ({"value": [1, 2]}, ["--resamples", 10**9], "limit is 1,000,000"),
        ({"value": [1, 2]}, ["--null", 3], "--test"),
        ({"value": [1, 2]}, ["--statistic", "cp", "--upper-limit", 3], "--lower-limit"),
        ({"value": [1, 2]}, ["--statistic", "mode"], "median"),
    ],
)
def test_bad_input_is_named(write, cli, columns, options, cause):
    done = cli("bootstrap", write(**columns), *options)
    assert (done.status, done.out) == (2, "")
    assert cause in done.err

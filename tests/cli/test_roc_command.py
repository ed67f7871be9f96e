import io

import numpy as np
import pandas as pd
import pytest
from accuracy_data import binormal
from pytest import approx

import ownrange as own

(A, B), DISEASE = binormal(0, 30, 40, markers=2)


@pytest.fixture
def study(tmp_path):
    path = tmp_path / "study.csv"
    columns = {"a": A, "b": B, "test": np.where(A > 0.5, "yes", "no"), "status": DISEASE * 1}
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "typed.csv").write_text(text)
        return tmp_path / "typed.csv"

    return write


def frame(done):
    assert done.status == 0, done.err
    return pd.read_csv(io.StringIO(done.out))


def test_summary_ranks_every_numeric_column(cli, study):
    found, panel = frame(cli("roc", study, "--tpf", 0.9)), own.roc({"a": A, "b": B}, DISEASE)
    assert list(found.marker) == list(panel.ranked()["marker"])
    assert list(found.auc) == approx(sorted(panel.auc, reverse=True))
    assert set(found["fpf_at_0.9"].round(9)) == set(panel.fpf_at(0.9).round(9))


def test_repeated_subjects_are_noticed(cli, shared):
    arguments = "roc", shared / "data" / "psa.csv", "--marker", "marker1", "--resamples", 50
    assert frame(cli(*arguments)).auc_se[0] == approx(0.032, abs=6e-4)
    assert frame(cli(*arguments, "--independent")).auc_se[0] == approx(0.016, abs=6e-4)


def test_each_table_is_the_librarys(cli, study):
    def show(*options):
        return frame(cli("roc", study, "--resamples", 30, *options))

    curve, a = own.roc(A, DISEASE), ("--marker", "a", "--show")
    assert list(show(*a, "curve").tpf) == approx(curve.tpf)
    assert list(show(*a, "band").low) == approx(curve.band(n_resamples=30).low)
    assert show(*a, "binormal").estimate[0] == approx(curve.binormal(n_resamples=2).a)
    found = show(*a, "predictive", "--prevalence", 0.1)
    assert list(found.ppv) == approx(curve.predictive_values(prevalence=0.1).ppv)
    found = show(*a, "thresholds", "--cost-ratio", 4, "--prevalence", 0.2)
    cuts = found[found.measure == "threshold"].set_index("rule").estimate
    assert cuts["least cost"] == cuts["youden"] == approx(curve.youden(n_resamples=2).threshold)
    assert show("--marker", "test", "--show", "binary").estimate[0] == approx(
        np.mean(A[DISEASE] > 0.5)
    )
    assert show("--show", "compare").p_value[0] == approx(own.compare_roc(A, B, DISEASE).p_value)
    both = own.accuracy.combine([A, B], DISEASE)
    assert show("--show", "combine").estimate[0] == approx(both.auc)
    assert show("--baseline", "a").extended[0] == approx(both.auc)


def test_gaps_are_dropped_and_counted(cli, written):
    path = written("x;Outcome\n1,5;Well\n;well\nhaemolysed;ill\n3;Ill\n2;NA\n4;ill\n3,5;well\n")
    done = cli("roc", path, "--positive", "ill")
    assert frame(done).auc[0] == 0.75
    assert "2 rows (3, 4) with no value" in done.err and "1 row (6) with no disease" in done.err


def test_censored_values_keep_their_rank(cli, written):
    path = written("x,status\n<0.2,0\n0.1,0\n0.2,0\n<0.2,1\n0.2,1\n>9,1\n")
    assert frame(cli("roc", path)).auc[0] == approx(6.5 / 9)
    assert "regression needs" in cli("roc", path, "--show", "combine").err


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,status\n1,case\n2,control\n", [], "--positive"),
        ("x,status\n1,1\n2,2\n", [], "--positive"),
        ("x,status\n1,1\n2,1\n", [], "one class"),
        ("x,status\n1,a\n2,b\n3,c\n", ["--positive", "a"], "3 labels"),
        ("x,y\n1,0\n2,1\n", [], "--disease"),
        ("x,status\n", [], "no rows"),
        ("id,x,status\na,1,0\nb,2,1\nc,3,1\nMedian,2,1\n", [], "summary row"),
        ("analyte,x,status\nALT,1,0\nCRP,2,1\n", [], "a column of its own"),
        (",site,status\n0,a,0\n1,b,1\n", [], "no column of numbers"),
        ("x,status\n1,0\n2,1\n", ["--marker", "z"], "no column"),
        ("x,status\n1,0\n2,1\n", ["--fpf", "10"], "fraction"),
        ("x,status\n1,0\n2,1\n", ["--show", "predictive"], "--prevalence"),
        ("x,status\n1,0\n2,1\n", ["--show", "binary"], "yes/no"),
        ("x,status\n1,0\n2,1\n", ["--cohort"], "no effect"),
        ("x,z,status\n1,1,0\n2,1,1\n", ["--baseline", "z", "--matched"], "matching"),
    ],
)
def test_bad_input_gets_one_message(cli, written, text, options, message):
    done = cli("roc", written(text), *options)
    assert (done.status, done.out) == (2, "") and message in done.err


def test_output_never_replaces_the_input(cli, study):
    before = study.read_bytes()
    assert cli("roc", study, "-o", study).status == 2 and study.read_bytes() == before
    assert cli("roc", study, "--show", "curve", "-o", study.with_suffix(".parquet")).status == 0
    assert len(pd.read_parquet(study.with_suffix(".parquet"))) == 2 * 71


@pytest.fixture
def partly_verified(written):
    """All 50 positive tests were verified, and one in ten of the 200 negative ones."""
    counts = {"1,1": 40, "1,0": 10, "0,1": 2, "0,0": 18, "0,": 180}
    return written("scan,status\n" + "".join(f"{row}\n" * n for row, n in counts.items()))


def test_unverified_rows_are_asked_about(cli, partly_verified):
    def tpf(*options):
        return frame(cli("roc", partly_verified, "--show", "binary", *options)).estimate[0]

    done = cli("roc", partly_verified, "--show", "binary", "--cohort")
    assert done.status == 2 and "'status'" in done.err and "--unverified correct" in done.err
    assert tpf("--unverified", "correct", "--cohort") == approx(40 / (40 + 2 * 10))
    assert tpf("--unverified", "drop") == approx(40 / 42)
    summary = frame(cli("roc", partly_verified, "--unverified", "correct", "--resamples", 20))
    assert summary.auc[0] == approx((40 / 60 + 180 / 190) / 2, abs=1e-4)


def test_a_few_gaps_are_asked_about_only_if_the_marker_predicts_them(cli, written):
    x, disease = binormal(1, 100, 100)
    for lost, status in ((np.arange(200) % 10 == 0, 0), (x < np.quantile(x, 0.1), 2)):
        table = pd.DataFrame({"x": np.ravel(x), "status": np.where(np.ravel(lost), None, disease)})
        assert cli("roc", written(table.to_csv(index=False)), "--resamples", 20).status == status


def test_the_coronary_study_is_corrected(cli, shared):
    options = "--disease", "D", "--marker", "T", "--show", "binary", "--cohort"
    arguments = "roc", shared / "data" / "cad_spect.csv", *options
    assert cli(*arguments).status == 2
    assert frame(cli(*arguments, "--unverified", "correct")).estimate[0] == approx(0.82, abs=0.005)


@pytest.mark.parametrize("name", [None, "row"])
def test_a_pandas_index_is_no_marker(cli, tmp_path, name):
    table = pd.DataFrame({"a": A, "status": DISEASE * 1})
    table.index = pd.Index(np.arange(70) ** 2, name=name)
    table.to_parquet(tmp_path / "indexed.parquet")
    table.reset_index(drop=True).reset_index().to_csv(tmp_path / "counted.csv", index=False)
    for path in tmp_path.iterdir():
        assert list(frame(cli("roc", path, "--resamples", 20)).marker) == ["a"]

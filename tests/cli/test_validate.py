import csv
import io

import numpy as np
import pytest
from loopback_cluster import dask  # noqa: F401

import ownrange as own
from ownrange.screening.doping import Doping
from ownrange.tables import write_columns

PRIOR = own.Prior.from_cvs(14, 0.04, 0.05, family="normal")
MODEL = {"family": "normal", "components": 1, "drift": False, "outliers": False}
OPTIONS = ("--family", "normal", "--components", 1, "--no-drift", "--no-outliers")


def columns_of(text):
    rows = list(csv.DictReader(io.StringIO(text)))
    return {name: [row[name] for row in rows] for name in rows[0]}


@pytest.fixture
def study(tmp_path):
    """A simulated cohort, and a file of it in shuffled order."""
    cohort = own.simulate(PRIOR, 80, 6, doping=Doping("spike", 1.15, 0.1))
    table = cohort.to_dict()
    order = np.random.default_rng(0).permutation(480)
    names = {"subject": "subject", "day": "reading", "value": "value", "exposed": "exposed"}
    write_columns({name: table[key][order] for name, key in names.items()}, tmp_path / "in.csv")
    return cohort, tmp_path / "in.csv"


def test_the_command_gives_the_librarys_counts(cli, study, tmp_path):
    cohort, path = study
    run = cli("validate", path, *OPTIONS, "--alpha", 0.05, "--by-n", tmp_path / "n.csv")
    sweep = own.cross_validate(cohort.values, exposed=cohort.exposed, alphas=0.05, **MODEL)
    for text, table in ((run.out, sweep), ((tmp_path / "n.csv").read_text(), sweep.by_n())):
        written, expected = columns_of(text), table.to_dict()
        assert list(written) == list(expected)
        for name in ("method", "tests", "false_positives", "true_positives"):
            assert written[name] == list(map(str, expected[name]))
    assert "72 clean subjects" in run.err


def test_several_markers_and_priors_share_one_table(cli, tmp_path):
    values = own.simulate(PRIOR, 12, 4).ravel()
    table = {"id": np.arange(48) // 4, "hb": values, "mch": values[::-1]}
    write_columns(table, tmp_path / "wide.csv")
    PRIOR.save(tmp_path / "a.toml")
    wide = (tmp_path / "wide.csv", "--value", "hb", "--value", "mch", "--method", "rcv")
    priors = ("--prior", f"hb={tmp_path / 'a.toml'}", "--prior", f"mch={tmp_path / 'a.toml'}")
    written = columns_of(cli("validate", *wide, *priors, *OPTIONS, "--alpha", 0.1).out)
    assert written["marker"] == ["hb", "hb", "mch", "mch"]
    assert written["prior"][1::2] == ["normal"] * 2
    assert written["tests"] == ["36"] * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--exposed", "dosed"), "dosed"),
        (("--alpha", 5), "between 0 and 1"),
        (("--method", "cusum"), "z-score"),
        (("--prior", "te-male"), "cannot come from this prior"),
    ],
)
def test_bad_input_gets_one_message(cli, study, options, message):
    run = cli("validate", study[1], *options)
    assert (run.status, run.out) == (2, "")
    assert message in run.err


@pytest.mark.parametrize("form", [("--components", 1), ("--no-outliers",)])
def test_dates_that_could_be_read_two_ways_are_refused_if_a_fit_may_drift(cli, tmp_path, form):
    file = tmp_path / "dates.csv"
    file.write_text("id,date,value\na,01/02/2024,1.1\na,03/04/2024,1.2\n")
    assert "--date-format" in cli("validate", file, "--prior", "te-male", *form).err


def test_the_input_is_never_overwritten(cli, study):
    before = study[1].read_bytes()
    for option in ("-o", "--by-n"):
        assert cli("validate", study[1], option, study[1]).status == 2
    assert study[1].read_bytes() == before


def test_a_cluster_gives_the_local_results(cli, study, dask):  # noqa: F811
    for folds in ((), ("--folds", 3)):
        command = ("validate", study[1], *OPTIONS, *folds, "--alpha", 0.2, "--alpha", 0.05)
        here, there = cli(*command), cli(*command, "--scheduler", dask.address)
        assert (there.status, there.out) == (0, here.out)
    assert all(dask.client.run(lambda dask_worker: dask_worker.state.executed_count).values())

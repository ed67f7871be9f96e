"""What one run of `ownrange fit` writes, one run of `ownrange screen` takes."""

import csv
import io

import numpy as np
import pytest

import ownrange as own
from ownrange.screening.prior_files import load_priors

QUICK = ("--family", "lognormal", "--components", 1, "--no-drift", "--no-outliers")
CENTRES = {("ALT", "F"): 15, ("ALT", "M"): 25, ("CK", "F"): 90, ("CK", "M"): 160}


@pytest.fixture
def export(tmp_path):
    """Two simulated markers of 80 women and 80 men, in the long layout."""
    rng = np.random.default_rng(0)
    lines = ["id;sex;day;analyte;result;unit"]
    for (marker, sex), centre in CENTRES.items():
        values = centre * np.exp(rng.normal(0, 0.3, (80, 1)) + rng.normal(0, 0.15, (80, 6)))
        for (subject, day), value in np.ndenumerate(values):
            typed = f"{value:.1f}".replace(".", ",")
            lines.append(f"{sex}{subject};{sex if day else sex.lower()};{day};{marker};{typed};U/L")
    (tmp_path / "export.csv").write_text("\n".join(lines))
    return tmp_path / "export.csv"


def test_markers_and_strata_go_from_fit_to_screen(cli, export, tmp_path):
    priors, rates = tmp_path / "priors.toml", tmp_path / "rates.csv"
    fitted = cli("fit", export, "--by", "sex", *QUICK, "-o", priors, "--calibration", rates)
    assert (fitted.status, fitted.out) == (0, "")
    loaded = load_priors(priors)
    for (marker, sex), centre in CENTRES.items():
        assert loaded[marker][sex].components[0].centre == pytest.approx(centre, rel=0.12)
        assert loaded[marker][sex].unit == "U/L"
    with rates.open() as file:
        assert {(row["marker"], row["stratum"]) for row in csv.DictReader(file)} == set(CENTRES)
    screened = cli("screen", export, "--prior", priors, "--alpha", 0.05)
    flagged = [row["flagged"] == "true" for row in csv.DictReader(io.StringIO(screened.out))]
    assert np.mean(flagged) == pytest.approx(0.05, abs=0.02)


def test_one_marker_gives_a_plain_prior_on_standard_output(cli, export, tmp_path):
    (tmp_path / "ck.toml").write_text(cli("fit", export, "--only", "ck", *QUICK).out)
    assert own.load_prior(tmp_path / "ck.toml").marker == "CK"


def test_a_marker_that_cannot_be_fitted_is_named_and_nothing_is_written(cli, export, tmp_path):
    export.write_text(export.read_text() + "\nF1;F;1;ALP;70;U/L\n")
    done = cli("fit", export, *QUICK, "-o", tmp_path / "priors.toml")
    assert done.status == 2
    assert "marker 'ALP'" in done.err
    assert not (tmp_path / "priors.toml").exists()


def test_a_trials_six_analytes_go_through_as_they_are(cli, shared, tmp_path):
    labs, priors = shared / "data/trial_labs.csv", tmp_path / "priors.toml"
    assert cli("fit", labs, *QUICK, "-o", priors).status == 0
    assert list(load_priors(priors)) == ["ALT", "AST", "BILI", "CREAT", "GLUC", "HGB"]
    rows = list(csv.DictReader(io.StringIO(cli("screen", labs, "--prior", priors).out)))
    assert len(rows) == 10_889
    assert all(row["p_value"] for row in rows)
    assert sum(row["status"] == "censored" for row in rows) == 6

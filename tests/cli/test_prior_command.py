"""`ownrange prior`"""

import re

import numpy as np
import pytest

import ownrange as own

CREATININE = ("prior", "--mean", 80, "--cv-between", "16%", "--marker", "creatinine")


def test_published_cvs_give_the_textbook_figures_and_a_prior_that_screens(cli, tmp_path):
    path = tmp_path / "creatinine.toml"
    done = cli(*CREATININE, "--cv-within", "4,4 %", "--cv-analytical", 0.025, "-o", path)
    assert "a rise of 15.0% or a fall of 13.1%" in done.err
    assert "Index of individuality: 0.32" in done.err
    interval = re.search(r"95%: (\S+) to (\S+)", done.err).groups()
    first = own.simulate(path, n_subjects=50_000, n_readings=1, seed=0)
    np.testing.assert_allclose(np.float64(interval), np.quantile(first, [0.025, 0.975]), rtol=0.01)
    assert first.mean() == pytest.approx(80, rel=0.01)

    (tmp_path / "in.csv").write_text("day,creatinine\n0,70\n30,72\n60,69\n90,71\n120,105\n")
    assert "Flags: 1 found" in cli("screen", tmp_path / "in.csv", "--prior", path).err


@pytest.mark.parametrize(("cv", "words"), [("0.6", "0.6% or 60%"), ("low", "such as 4.4%")])
def test_a_cv_that_is_unclear_is_refused(cli, cv, words):
    done = cli(*CREATININE, "--cv-within", cv)
    assert (done.status, done.out) == (2, "")
    assert words in done.err

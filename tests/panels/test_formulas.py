import numpy as np
import pytest

import ownrange as own
from ownrange.panels import derive
from ownrange.panels.formulas import parse


def test_the_off_score_is_the_published_formula():
    found = derive("off_score(10 * HGB, RET%)", {"HGB": [14.2, 18.0], "RET%": [1.03, 0.17]})
    np.testing.assert_allclose(found.value, [142 - 60 * 1.03**0.5, 180 - 60 * 0.17**0.5])
    assert found.resolution[1] == pytest.approx(1 + 60 * (0.175**0.5 - 0.165**0.5))
    with pytest.raises(ValueError, match=r"write off_score\(10 \* HGB"):
        derive("off_score(HGB, RET%)", {"HGB": [14.2], "RET%": [1.03]})


def test_a_censored_part_gives_a_bound_that_holds():
    found = derive(
        "T / E",
        {"T": [30.0, 1.0, 1.0, 900.0, np.nan, 30.0, -1.0], "E": [2.0, 4.0, 2.0, 2.0, 3, 0.0, -2.0]},
        censored={"T": [0, -1, -1, 1, 0, 0, 0], "E": [-1, 0, -1, -1, 0, 0, 0]},
        resolution={"T": 1, "E": 0.2},
    )
    np.testing.assert_allclose(
        found.value, [29.5 / 2, 1 / 3.9, np.nan, 450, np.nan, np.inf, np.inf]
    )
    assert found.censored.tolist() == [1, -1, 0, 1, 0, 0, 0]


def test_rounding_carries_through_from_the_subjects_own_earlier_values():
    t, e = [31, 28, 30, 30.25, 31, 28, 30], [2, 2, 1, 2.5, 3, 2, 2.25]
    found = derive("T / E", {"T": t, "E": e}, subjects=list("aaabbbb"))
    assert found.resolution[2] == pytest.approx(30.5 / 0.5 - 29.5 / 1.5)
    assert found.resolution[5] == pytest.approx(28.005 / 1.95 - 27.995 / 2.05)
    exact = derive("T / E", {"T": [np.pi], "E": [np.e]})
    assert exact.resolution[0] == 0


def test_coarse_parts_do_not_flag_their_ratio():
    prior = own.Prior("lognormal", [(1.0, 15.0, 1.5)], 0.1)
    panel = own.PanelPrior({"T/E": prior}, derived={"T/E": "T / E"})
    t, e = np.array([31, 28, 30, 29, 31, 30]), np.array([2, 2, 2, 2, 2, 1])
    assert own.screen(t / e, prior=prior).flagged[-1]
    assert not own.screen({"T": t, "E": e}, prior=panel)["T/E"].flagged.any()


def test_names_may_hold_the_operator_unless_that_is_ambiguous():
    assert parse("T/E / A", ["T/E", "A"]).parts == ("T/E", "A")
    with pytest.raises(ValueError, match="could mean"):
        parse("T/E/A", ["T/E", "A", "T", "E/A"])


@pytest.mark.parametrize("formula", ["T + E", "T / X", "print(T)", "0 * T", "", "T / E" * 100])
def test_any_other_formula_is_refused(formula):
    with pytest.raises(ValueError, match="formula"):
        derive(formula, {"T": [1.0], "E": [1.0]})

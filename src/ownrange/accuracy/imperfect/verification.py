"""Binary tests when only some subjects have their disease status verified."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from ownrange.accuracy import inputs
from ownrange.accuracy.contingency import Cells
from ownrange.accuracy.curves.summaries import percentile_estimates
from ownrange.accuracy.glm import Design, fit_binary
from ownrange.accuracy.measures import Estimate, Measures
from ownrange.accuracy.study import Study
from ownrange.arguments import choice, numbers

TN, FP, FN, TP = range(4)  # then the unverified: 4 for a negative test, 5 for a positive one

_FORMULAS: dict[str, Callable[..., Any]] = {
    "tpf": lambda tn, fp, fn, tp: tp / (tp + fn),
    "fpf": lambda tn, fp, fn, tp: fp / (fp + tn),
    "ppv": lambda tn, fp, fn, tp: tp / (tp + fp),
    "npv": lambda tn, fp, fn, tp: tn / (tn + fn),
    "prevalence": lambda tn, fp, fn, tp: (tp + fn) / (tn + fp + fn + tp),
}


def verification_corrected(
    test: Any,
    disease: Any,
    *,
    covariates: Any = None,
    positive: Any = None,
    test_positive: Any = None,
    clusters: Any = None,
    method: str = "logit",
    n_resamples: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
) -> Measures:
    """Begg and Greenes's `tpf`, `fpf`, `ppv`, `npv` and `prevalence`, beside the naive figures.

    `disease` is NaN where unverified. The rows must be everybody who was tested, and the decision
    to verify must rest only on the test and the `covariates`, which the data cannot confirm: see
    `verification_bounds`. Intervals are by the delta method, on the `logit` scale or plain
    (`wald`). With covariates, disease is imputed by logistic regression and they are bootstrapped.
    """
    result, truth, cells = _table(test, disease, positive, test_positive, clusters)
    scale = "logit" if choice(method, "method", ("logit", "wald")) == "logit" else "plain"
    _require_verified(cells)
    found = {name: _completed(cells, name, 1.0, confidence, scale) for name in _FORMULAS}
    if covariates is not None:
        study = Study.of(truth == 1, truth == 0, clusters, cohort=True)
        imputed = _imputed(result, study, covariates, n_resamples, confidence, seed)
        # No resample can fill an empty cell, so then the table's own interval is a floor.
        empty = not cells.counts[:4].all()
        for (name, plain), new in zip(found.items(), imputed, strict=True):
            floor = plain if empty else new
            found[name] = new._replace(low=min(new.low, floor.low), high=max(new.high, floor.high))
    found["naive_tpf"] = cells.share([TP], [FN], confidence)
    found["naive_fpf"] = cells.share([FP], [TN], confidence)
    title = f"Corrected for verification of {cells.counts[:4].sum():,.0f} of {len(result):,} rows"
    note = "Assumes that verification depended on nothing else related to disease."
    return Measures(title, found, confidence, (note,))


def verification_bounds(
    test: Any,
    disease: Any,
    *,
    odds_ratio: float = np.inf,
    positive: Any = None,
    test_positive: Any = None,
    clusters: Any = None,
    confidence: float = 0.95,
) -> Measures:
    """`tpf_min`, `tpf_max`, `fpf_min` and `fpf_max`, if verification was not ignorable.

    The odds of disease among the unverified may be up to `odds_ratio` times higher or lower than
    among the verified with the same test result. 1 is Begg and Greenes's assumption, and the
    default, infinity, is no assumption at all.
    """
    ratio = numbers(odds_ratio, "odds_ratio")
    if ratio.ndim or not ratio >= 1:
        raise ValueError(f"odds_ratio must be one number of at least 1, not {odds_ratio!r}")
    cells = _table(test, disease, positive, test_positive, clusters)[2]
    if np.isfinite(ratio):
        _require_verified(cells)
    tilts = {"tpf_min": 1 / ratio, "tpf_max": ratio, "fpf_min": ratio, "fpf_max": 1 / ratio}
    found = {
        key: _completed(cells, key[:3], tilt, confidence, "logit") for key, tilt in tilts.items()
    }
    return Measures(f"Bounds for a hidden odds ratio of up to {ratio:g}", found, confidence)


def relative_accuracy(
    test_a: Any,
    test_b: Any,
    disease: Any,
    *,
    positive: Any = None,
    test_positive: Any = None,
    clusters: Any = None,
    confidence: float = 0.95,
) -> Measures:
    """`relative_tpf` and `relative_fpf`, a's over b's, for two tests on the same subjects.

    Everyone positive on either test must be verified. Those negative on both cancel from the
    ratios, so they may be unverified (NaN) or left out.
    """
    a = inputs.complete_status(test_a, "test_a", test_positive)
    b = inputs.complete_status(test_b, "test_b", test_positive, len(a))
    truth = inputs.status(disease, "disease", positive, len(a))
    unverified = (a | b) & np.isnan(truth)
    if unverified.any():
        raise ValueError(
            f"index {unverified.argmax()} is positive on a test but unverified: relative accuracy "
            "needs the disease status of everyone positive on either test"
        )
    found = {}
    for name, state in (("relative_tpf", 1), ("relative_fpf", 0)):
        keep = (a | b) & (truth == state)
        found[name] = Estimate(np.nan, 0.0, np.inf, np.nan)
        if keep.any():
            cells = Cells.from_rows((a + 2 * b - 1)[keep], 3, inputs.units(clusters, keep))
            found[name] = cells.function(
                lambda only_a, only_b, both: (only_a + both) / (only_b + both), confidence, "log"
            )
    return Measures("Test a relative to test b", found, confidence)


def _table(
    test: Any, disease: Any, positive: Any, test_positive: Any, clusters: Any
) -> tuple[np.ndarray, np.ndarray, Cells]:
    result = inputs.complete_status(test, "test", test_positive)
    truth = inputs.status(disease, "disease", positive, len(result))
    inputs.both_classes(np.sum(truth == 1), np.sum(truth == 0))
    cell = 2 * np.nan_to_num(truth, nan=2) + result
    return result, truth, Cells.from_rows(cell, 6, clusters)


def _require_verified(cells: Cells) -> None:
    for name, verified in zip(
        ("negative", "positive"), cells.counts[:2] + cells.counts[2:4], strict=True
    ):
        if not verified:
            raise ValueError(
                f"nobody with a {name} test was verified, so TPF and FPF cannot be estimated: "
                "use verification_bounds, or relative_accuracy for two tests"
            )


def _completed(cells: Cells, measure: str, tilt: Any, confidence: float, scale: str) -> Estimate:
    """A measure of the table with its unverified rows shared out.

    Their odds of disease are those of the verified, times `tilt` after a positive test and over
    it after a negative one.
    """

    def diseased(ill: Any, well: Any, factor: float) -> Any:
        return factor * ill / (factor * ill + well) if 0 < factor < np.inf else float(factor > 0)

    def formula(tn: Any, fp: Any, fn: Any, tp: Any, negatives: Any, positives: Any) -> Any:
        missed = negatives * diseased(fn, tn, 1 / tilt if tilt else np.inf)
        caught = positives * diseased(tp, fp, tilt)
        table = tn + negatives - missed, fp + positives - caught, fn + missed, tp + caught
        return _FORMULAS[measure](*table)

    return cells.function(formula, confidence, scale, observed=4)


def _imputed(
    result: np.ndarray,
    study: Study,
    covariates: Any,
    n_resamples: int,
    confidence: float,
    seed: int,
) -> list[Estimate]:
    names, values = inputs.variables(covariates, "covariates", len(result))
    columns = np.column_stack([result, inputs.finite(values, "a covariate")])
    verified = study.case | study.control
    Design.of(columns[verified], [f"among the verified, {name}" for name in ("test", *names)])
    # Rows with the same test and covariates share a row of the regression.
    design = Design.of(columns, ["test", *names]).matrix
    patterns, pattern = np.unique(design, axis=0, return_inverse=True)
    positive = patterns[:, 1] > 0

    def measures(weights: np.ndarray) -> list[float]:
        everyone, seen, cases = (
            np.bincount(pattern, weights * r) for r in (1, verified, study.case)
        )
        fit = fit_binary(patterns, cases / np.maximum(seen, 1), seen)
        ill = everyone * special.expit(patterns @ fit.coefficients)
        table = [count @ rows for count in (everyone - ill, ill) for rows in (~positive, positive)]
        with np.errstate(invalid="ignore"):
            return [formula(*table) for formula in _FORMULAS.values()]

    replicates = study.replicate(measures, n_resamples, seed)
    return percentile_estimates(measures(np.ones(len(result))), replicates, confidence)

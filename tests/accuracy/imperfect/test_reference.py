import numpy as np
import pytest
from accuracy_data import holds, reference, table
from pytest import approx

from ownrange.accuracy import composite_reference, latent_class, reference_corrected

TPF, FPF = np.array([0.8, 0.9, 0.7, 0.85]), np.array([0.15, 0.1, 0.05, 0.2])
FEW = {"n_resamples": 60, "n_starts": 5}


def ratings(seed, n, tpf=TPF, fpf=FPF):
    random = np.random.default_rng(seed)
    return random.random((n, len(tpf))) < np.where(random.random((n, 1)) < 0.3, tpf, fpf)


def test_a_known_reference_is_corrected_for():
    test, standard, *_ = ratings(0, 20_000).T
    found = reference_corrected(test, standard, reference_tpf=0.9, reference_fpf=0.1)
    assert (found.tpf, found.fpf, found.prevalence) == approx((0.8, 0.15, 0.3), abs=0.015)
    assert found["naive_tpf"].high < 0.7
    perfect = reference_corrected(test, standard, reference_tpf=1, reference_fpf=0)
    assert perfect.tpf == approx(perfect.naive_tpf)
    with pytest.raises(ValueError, match="no prevalence"):
        reference_corrected(test, standard, reference_tpf=0.9, reference_fpf=0.5)
    with pytest.raises(ValueError, match="share their errors"):
        reference_corrected(standard, standard, reference_tpf=0.9, reference_fpf=0.1)


def test_a_composite_of_specific_references_is_less_biased():
    test, first, second = ratings(1, 20_000, [0.9, 0.7, 0.8], [0.05, 0, 0]).T
    resolver = np.where(first, np.nan, second)
    found = composite_reference(test, [first, resolver])
    assert found.fpf == approx(test[~(first | second)].mean())
    assert abs(found.fpf - 0.05) < abs(test[~first].mean() - 0.05) / 3
    both = composite_reference(test, [first, second], rule="all")
    assert both.tpf == approx(test[first & second].mean())
    with pytest.raises(ValueError, match="undecided"):
        composite_reference(test, [first, np.where(test == first, np.nan, second)])


@pytest.mark.parametrize("name", ["carcinoma", "dentistry"])
def test_agrees_with_polca(shared, name):
    data, expected = table(shared, name), reference(shared, f"{name}.lca2")
    counts = data.pop("freq") if name == "dentistry" else None
    found = latent_class(data, counts=counts)
    assert (found.log_likelihood, found.g_squared) == approx((expected["loglik"], expected["G2"]))
    for entry in ("prevalence", "tpf", "fpf"):
        assert getattr(found, entry) == approx(expected[entry], abs=1e-4)
    assert found.degrees_of_freedom == expected["resid_df"]
    assert found.independence_p < 0.05 and "REJECTED" in str(found)
    assert all(e.high - e.low > 0.005 for e in found.intervals.values())


def test_latent_classes_recover_the_truth():
    found = latent_class(ratings(2, 5000), **FEW)
    assert found.tpf == approx(TPF, abs=0.03) and found.fpf == approx(FPF, abs=0.02)
    assert holds(found.intervals["prevalence"], 0.3) and found.independence_p > 0.05
    assert np.isnan(latent_class(ratings(2, 2000)[:, :3], **FEW).independence_p)


@pytest.mark.parametrize("copies", [1, 3])
def test_shared_errors_are_caught(copies):
    data = ratings(3, 1500, np.tile(TPF, copies), np.tile(FPF, copies))
    data = np.column_stack(
        [data, np.where(np.arange(1500) % 2, data[:, 0], data[:, 3] & data[:, 0])]
    )
    found = latent_class(data, **FEW)
    assert found.independence_p < 0.05 and np.abs(found.residual_correlations).max() > 0.05


def test_clusters_widen_latent_intervals():
    rows = np.arange(500).repeat(4)
    plain, wide = (latent_class(ratings(4, 500)[rows], clusters=c, **FEW) for c in (None, rows))
    errors = [fit.intervals["prevalence"].standard_error for fit in (wide, plain)]
    assert errors[0] / errors[1] == approx(2, abs=0.6)


@pytest.mark.parametrize(
    ("tpf", "fpf"),
    [
        ([0.9, 0.8], [0.1, 0.1]),
        ([0.9, 0.8, 0.4], [0.1, 0.1, 0.4]),
        ([0.9, 0.8, 0, 1], [0.1, 0.1, 0, 1]),
        ([0.3] * 5, [0.3] * 5),
    ],
    ids=["two tests", "one is noise", "two are constant", "one class"],
)
def test_unidentifiable_models_are_refused(tpf, fpf):
    with pytest.raises(ValueError, match="not identifiable"):
        latent_class(ratings(5, 1000, tpf, fpf), **FEW)


def test_bad_ratings():
    data = ratings(6, 100)
    for given, options, message in [
        (data + 1, {}, "recode"),
        (data.T, {}, "subject per row"),
        (np.where(data, np.nan, 0), {}, "missing"),
        (data, {"counts": np.full(100, 0.5)}, "whole numbers"),
    ]:
        with pytest.raises(ValueError, match=message):
            latent_class(given, **options)

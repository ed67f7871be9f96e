"""Public data, R's answers for them, and slow but obvious versions of the ROC summaries."""

import json

import numpy as np
import pandas as pd


def table(shared, name):
    data = pd.read_csv(shared / "data" / f"{name}.csv")
    return data.assign(status=data.outcome == "Poor") if name == "asah" else data


def reference(shared, key):
    return json.loads((shared / "reference" / "accuracy.json").read_text())[key]["value"]


def sample(cases, controls):
    return np.array([*cases, *controls], float), np.arange(len(cases) + len(controls)) < len(cases)


def binormal(seed, cases, controls, shift=1.0, markers=None):
    disease = np.arange(cases + controls) < cases
    shape = disease.shape if markers is None else (markers, len(disease))
    return np.random.default_rng(seed).normal(shift * disease, 1, shape), disease


def pairs_auc(marker, disease):
    cases, controls = marker[disease, None], marker[~disease]
    return np.mean((cases > controls) + 0.5 * (cases == controls))


def operating_points(marker, disease):
    """(FPF, TPF) of every threshold."""
    positive = marker >= np.unique(marker)[:, None]
    return np.append(positive[:, ~disease].mean(1), 0), np.append(positive[:, disease].mean(1), 0)


def holds(found, truth):
    return (found.low <= truth) & (truth <= found.high)

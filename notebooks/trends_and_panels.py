# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Trends, patterns and swapped samples
#
# A micro-doser keeps every reading inside his limits. What gives him away is that his readings lean
# one way for long, and that several markers lean together. The athletes here are **simulated**, and
# the figures of their panel are made up.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import ownrange as own
from ownrange import report

panel = own.PanelPrior(
    {
        "T/E": own.Prior.from_cvs(1.3, cv_within=0.18, cv_between=0.7),
        "A/T": own.Prior.from_cvs(60, cv_within=0.2, cv_between=0.5),
        "5a/E": own.Prior.from_cvs(1.6, cv_within=0.22, cv_between=0.6),
    },
    correlation=[[1, -0.3, 0.3], [-0.3, 1, 0], [0.3, 0, 1]],
    patterns={"testosterone": {"T/E": 1, "A/T": -0.5, "5a/E": 1}},
)
micro_dosing = own.Doping("step", size=1.5, prevalence=0.1, onset=7)
cohort = own.simulate(panel, 1000, 12, doping=micro_dosing)
cohort

# %% [markdown]
# The panel that they were drawn from also judges them. With real data, `own.fit_prior(values)` fits
# one, and `with_pattern` adds the pattern.

# %%
result = own.screen(cohort.values, prior=panel)
result

# %% [markdown]
# ## What each kind of evidence finds
#
# The share of athletes with a p-value below α in one of their last five samples:

# %%
evidence = {
    "T/E, one reading": result["T/E"].p_value,
    "T/E, trend": result["T/E"].trend_p,
    "joint test": result.joint_p,
    "pattern, one sample": result.pattern_p["testosterone"],
    "pattern, trend": result.pattern_trend_p["testosterone"],
}
listed = pd.DataFrame({name: (p[:, 7:] < result.alpha).any(axis=1) for name, p in evidence.items()})
found = listed.groupby(np.where(cohort.doped, "doped", "clean")).mean().T
found

# %% [markdown]
# ## One worklist
#
# `overall_p` covers all of these, and `reason` says which one is behind it.

# %%
people = result.by_subject()
worklist = pd.DataFrame(people.to_dict()).assign(doped=cohort.doped).iloc[people.ranking()]
worklist[["subject", "flags", "trends", "overall_p", "q_value", "reason", "doped"]].head(8)

# %% [markdown]
# The first athlete on it without a single flag:

# %%
athlete = worklist.query("flags == 0")["subject"].iloc[0]
for show in ("T/E", "testosterone"):
    report.plot_passport(result, athlete, show=show)
plt.show()

# %% [markdown]
# ## Another person's sample
#
# Now nobody dopes, but one sample in a hundred is a stranger's. `other_person` marks those that are
# unlike this athlete and ordinary for someone else. On only three markers, most strangers are too
# alike to tell apart.

# %%
mixed_up = own.simulate(panel, 1000, 12, seed=1, swaps=0.01)
marked = own.screen(mixed_up.values, prior=panel).other_person
pd.crosstab(mixed_up.swapped.ravel(), marked.ravel(), rownames=["swapped"], colnames=["marked"])

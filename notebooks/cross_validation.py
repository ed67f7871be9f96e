# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A cross-validation sweep
#
# Sottas et al. (2007) compare screening methods by leaving out one athlete at a time. Here is that
# study on a **simulated** cohort: 400 athletes from the prior `te-male`, a quarter of whom have one
# sample doubled.

# %%
import matplotlib.pyplot as plt
import pandas as pd

import ownrange as own
from ownrange import report
from ownrange.screening.doping import Doping

cohort = own.simulate("te-male", 400, 12, seed=0, doping=Doping("spike", 2.0, prevalence=0.25))
cohort

# %% [markdown]
# Each athlete is judged under a prior fitted without them. Readings marked as exposed stay out of
# every fit and baseline, and measure sensitivity.

# %%
sweep = own.cross_validate(
    cohort.values,
    alphas=[0.05, 0.01, 0.001],
    methods=["bayes", "z-score", "universal-cv", "population"],
    family="normal-cv",
    side="upper",
    exposed=cohort.exposed,
)
table = pd.DataFrame(sweep.to_dict())
table[["method", "alpha", "tests", "false_positives", "rate", "sensitivity"]]

# %% [markdown]
# ## Does each method hold α?
#
# The Z-score trusts an SD from a few readings, and is far above α until a series is long. The
# universal CV is far below it.

# %%
report.plot_sweep(sweep)
report.plot_sweep(sweep, show="n", alpha=0.05)
plt.show()

# %% [markdown]
# ## What does each catch?
#
# The Z-score buys its hits with false alarms, so compare methods at the same *observed* rate: up
# and left is better. `matched_sensitivity` moves each cutoff until that rate is at most α.

# %%
report.plot_sweep(sweep, show="sensitivity")
plt.show()
table.pivot(index="method", columns="alpha", values="matched_sensitivity")

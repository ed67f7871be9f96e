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

cohort = own.simulate("te-male", 400, 12, doping=own.Doping("spike", 2.0, prevalence=0.25))
cohort

# %% [markdown]
# Each athlete is judged under a prior fitted without them. Readings marked as exposed stay out of
# every fit. `screen_sensitivity` is the share of them that a screening flags, knowing no labels.

# %%
sweep = own.cross_validate(
    cohort.values,
    alphas=[0.05, 0.01, 0.001],
    methods=["bayes", "z-score", "universal-cv", "population"],
    family="normal-cv",
    components=2,
    abnormal=False,
    side="upper",
    exposed=cohort.exposed,
)
table = pd.DataFrame(sweep.to_dict())
table[["method", "alpha", "tests", "false_positives", "rate", "screen_sensitivity"]]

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
# and left is better. The `matched_` columns move each cutoff until that rate is at most α.

# %%
report.plot_sweep(sweep, show="screen")
plt.show()
table.pivot(index="method", columns="alpha", values="matched_screen_sensitivity")

# %% [markdown]
# Every method judged the same athletes, so their differences have paired intervals:

# %%
sweep.differences("bayes")

# %% [markdown]
# ## What would be caught in a cohort with no labels?
#
# Power curves plant changes at the end of clean series. A slow ramp is where `trend` overtakes the
# test of single readings.

# %%
curves = own.power_curves(cohort.clean, prior="te-male", kinds=["ramp"], sizes=[1.5, 2, 3])
report.plot_power(curves, "ramp")
plt.show()

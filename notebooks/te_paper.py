# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The T/E paper's table and figures
#
# Sottas et al. (2007) judge each urinary testosterone/epitestosterone ratio against a limit that
# starts as the population's and adapts to the athlete. Their fitted prior is built in as `te-male`.
# Their series are not public, so **every reading here is simulated** or made up for illustration.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import lognorm

import ownrange as own
from ownrange import report

prior = own.load_prior("te-male")
prior

# %% [markdown]
# ## Table 1: limits for a first reading
#
# With no history, the predictive distribution is the population's. The paper prints its parameters
# rounded, so the last digit can differ.

# %%
first = own.predictive([], prior)
alphas = [0.001, 0.01, 0.1]
table_1 = pd.DataFrame({"alpha": alphas, "printed": [9.2, 5.6, 2.9], "computed": first.isf(alphas)})
table_1

# %% [markdown]
# How many clean men lie above the fixed limits of 4 and 6, and how many have a CV above 30%:

# %%
above_30 = lognorm.sf(0.3, np.log(prior.within_gsd), scale=prior.within)
pd.DataFrame(
    {
        "printed": ["1 in 26", "1 in 130", "8.5%"],
        "computed": [*(f"1 in {1 / rate:.1f}" for rate in first.sf([4, 6])), f"{above_30:.2%}"],
    },
    index=["T/E > 4", "T/E > 6", "CV > 30%"],
)

# %% [markdown]
# ## Figures 1 and 2: the prior over its data
#
# The CVs of 76 simulated athletes, and 4,885 simulated routine samples. The left mode is the 13% of
# men who excrete little testosterone.

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
report.plot_prior(prior, own.simulate(prior, 76, 18, seed=1), show="spread", ax=left)
report.plot_prior(prior, own.simulate(prior, 4885, 1, seed=2), ax=right)
figure.suptitle("Simulated data")
plt.show()

# %% [markdown]
# ## Figures 3 to 5: three methods on one series
#
# - In an ordinary series, the limit falls from 9.2 towards the athlete's own range.
# - When the first readings happen to agree closely, the Z-score takes that for the athlete's true
#   spread and raises false alarms.
# - A last reading of 2.1 is far under the fixed limit of 4. A universal CV must allow for the most
#   variable athletes, and misses it.

# %%
series = {
    "An ordinary series (simulated)": own.simulate(prior, 1, 20, seed=4)[0],
    "A quiet start (made up)": [
        1.50,
        1.52,
        1.49,
        1.71,
        2.05,
        1.38,
        1.62,
        1.85,
        1.30,
        1.57,
        1.74,
        1.45,
    ],
    "A late dose (made up)": [0.95, 1.1, 0.88, 1.02, 1.15, 0.97, 0.85, 1.06, 0.99, 2.1],
}
others = ["z-score", "universal-cv"]
for title, values in series.items():
    result = own.screen(values, prior=prior, resolution=0)
    report.plot_passport(result, compare=others, title=title)
plt.show()

# %%
flags = pd.DataFrame(
    {
        method: [
            own.screen(values, prior=prior, resolution=0, method=method).flagged.sum()
            for values in series.values()
        ]
        for method in ["bayes", *others]
    },
    index=list(series),
)
flags

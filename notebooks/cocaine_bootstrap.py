# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A confidence interval for skewed data
#
# Desharnais et al. (2014) ask what cocaine concentration is usual in femoral blood when the drug
# was not the cause of death. Their Table 1 has 45 cases, in ng/mL.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import ownrange as own
from ownrange import report

# fmt: off
cocaine = np.array([
    7.67, 10.3, 10.8, 13.8, 14.0, 14.0, 14.9, 15.0, 15.1, 16.8, 17.5, 17.8, 18, 19.4, 21.6,
    23.1, 23.9, 27.5, 28.8, 36.0, 37.2, 40.5, 46.7, 49.3, 61.3, 79.0, 79.2, 82.0, 85.8, 88.6,
    93.7, 95.1, 99.1, 118, 122, 128, 177, 243, 256, 287, 340, 349, 398, 420, 437,
])
# fmt: on
label = "cocaine (ng/mL)"
report.plot_histogram(cocaine, label=label)
plt.show()

# %% [markdown]
# ## The data are not normal
#
# So the mean ± t·s/√n is no safe summary. The paper reports a Kolmogorov–Smirnov P of 0.0084.
# Lilliefors's test also allows for the mean and SD having been estimated.

# %%
own.resampling.normality(cocaine)

# %% [markdown]
# ## The median and its interval
#
# A resampled median is always one of the 45 values, with a probability that can be written down. So
# this interval needs no random resamples. The paper's is 23.9 to 85.8.

# %%
median = own.bootstrap(cocaine, "median")
report.plot_bootstrap(median, label=label)
plt.show()
median

# %% [markdown]
# ## How many resamples are enough?
#
# The paper's Table 2: random resampling, repeated 30 times for each number of resamples.

# %%
own.resampling.stability(cocaine, "median", method="percentile")

# %% [markdown]
# ## The mean
#
# On skewed data the methods part ways. The default for a mean is the studentized interval, which
# reaches furthest into the long tail and covers best.

# %%
methods = ["percentile", "basic", "bca", "studentized"]
means = [own.bootstrap(cocaine, "mean", method=method) for method in methods]
report.plot_bootstrap(means[-1], label=label)
plt.show()
pd.concat([pd.DataFrame(mean.to_dict()) for mean in means]).set_index("method")[["low", "high"]]

# %% [markdown]
# ## What 45 values cannot tell
#
# An interval for the median says where the middle case lies, and nothing about how high one case
# can be. That needs the 97.5th percentile, whose upper bound takes far more data.

# %%
own.bootstrap(cocaine, "reference_limits")

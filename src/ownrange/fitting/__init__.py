"""Fit a prior to a cohort: parameters, likelihood, choice of form and the fit's report."""

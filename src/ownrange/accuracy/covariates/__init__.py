"""Accuracy among subjects with the same covariates."""

"""Priors, limits, fitting, comparators and validation."""

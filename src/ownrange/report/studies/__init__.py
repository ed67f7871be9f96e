"""Figures of how well a prior or a method does: flag rates, sensitivities and power curves."""

"""ROC curves: their geometry, summaries, intervals, thresholds and comparison."""

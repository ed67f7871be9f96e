"""Cross-validation sweeps and their held-out refits."""

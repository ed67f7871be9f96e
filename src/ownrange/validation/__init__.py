"""Studies of screening methods: cross-validation sweeps and power curves."""

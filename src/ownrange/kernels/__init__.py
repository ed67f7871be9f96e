"""Pure JAX: arrays in, arrays out. `blocks` runs every kernel here."""

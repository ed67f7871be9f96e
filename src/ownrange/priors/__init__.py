"""What a prior is, and the built-in ones."""

"""Evidence that several readings give together. All of it works on normal scores."""

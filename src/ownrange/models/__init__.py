"""The families of the adaptive model, and the rules that it is compared with."""

"""Studies with censored follow-up, selective verification or an imperfect reference."""

"""`python -m training.sweep`: seeds times a grid of settings, each an ordinary run."""

"""`python -m training.solve`: each seat's exact score."""

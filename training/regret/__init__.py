"""`python -m training.regret`: how far agents are from perfect play."""

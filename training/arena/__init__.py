"""`python -m training.arena`: which agent is better, and how sure that is."""

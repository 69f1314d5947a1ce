"""`python -m training.td`: a value network, by TD(lambda) self-play."""

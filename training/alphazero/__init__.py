"""`python -m training.alphazero`: a policy and values, by self-play with tree search."""

"""`python -m training.ppo`: a policy network, by masked PPO."""

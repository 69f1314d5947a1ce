"""`python -m training.benchmark`: fixed tasks, budgets and measures, with shipped baselines."""

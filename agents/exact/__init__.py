"""Exact solutions, for games that offer the part `numbering` or `solver`. Both stand behind `solver.Solver`."""

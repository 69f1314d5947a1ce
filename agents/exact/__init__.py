"""Exact solutions of games, for any lineup of agents and free seats.

There are three solvers behind the interface `solver.Solver`. `graph_solver` needs only a game's
rules. `induction` is quicker for a game with the part `numbering`, and `own_solver` calls a game's
own part `solver`. `solvers` takes the quickest whose answer agrees with the rules, and `solution`
has what users see of the result.
"""

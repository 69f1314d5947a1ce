"""Exact solutions of games, for any lineup of agents and free seats.

There are three solvers behind the interface `solver.Solver`. `graph_solver` needs only a game's
rules. `induction` is quicker for a game with the part `numbering`, and `own_solver` calls a game's
own part `solver`. `solvers` takes the quickest whose answer agrees with the rules, and `solution`
has what users see of the result.

The rest of this text is the glossary of the package.

Who plays:
    lineup: An entry for each seat, which is either a *fixed* agent or None. A seat with None is
        *free*, and the solver chooses its actions.
    side: A team of free seats, or a seat that is in no team. It maximises the sum of its scores.
    hero: The one seat that the caller cares about. With a hero, the solver computes only the score
        of the hero's side. Without one, it computes the scores of all seats.
    rotation: A cyclic shift of the seats. Rotating a *lineup* moves every agent on by the same
        number of seats. Rotating a *position* renames its seats, so that seat 1 becomes seat 0.
    turns: The number of rotations that make a position's player seat 0. So it is 1 when the turn
        has just passed from seat 0 to seat 1, and 0 when seat 0 moves again.

What is computed:
    score: 1 for a win, 0 for a loss, and 1/players for a draw. A *value* is an expected score.
    lead: A value minus the score of a draw. So the leads of all seats add up to 0, and play that
        never ends has a lead of 0.
    column: The last axis of an array of leads or values has a column for each seat. An array of
        leads has only one column if one side's lead is enough: with two players, or with a hero.
    aim: The weights (columns,) that turn a row of leads into what a side maximises. With only one
        column, the weight is 1 or -1. `aims` (players, columns) holds the aim of each seat.
    worth: What an action is worth to its mover: the leads after it, weighted by the mover's aim.
    shortfall: How much less an action is worth than the best one. The *regret* of a decision is its
        expected shortfall.
    gain: What a side could add to its score by deviating. The *gap* is the sum of the free sides'
        gains at the start of the game.
    pull: A small probability with which each step ends the game in a draw. It shrinks the leads as
        a discount of `1 - pull` does, so a side that is ahead finishes the game, and one that is
        behind stays in a loop if it can.
    sweep: One pass of value iteration that updates the values in place (Gauss-Seidel).
    residual: The most by which a value differs from its Bellman backup.
    duration: The expected number of steps until play leaves a component or a subgame.

How the general solver holds a game:
    node: A position that has a row in the table of leads. It has one or more branches.
    branch: A chance outcome of a node, with its probability. It has one or more edges. A node that
        awaits a decision has a single branch, of probability 1.
    edge: A way from a branch to the next node, or to the end of the game. Where a branch has
        several, they are the actions of a decision, and its *mover* picks one. So a decision that
        follows chance needs no node of its own.
    stage: A set of nodes to which play never returns once it has left. Stages are solved one at a
        time, from the end of the game to its start.
    component: A strongly connected component of a stage's graph.
    subgame: Some components that sweeps could not solve, cut out as a small game of their own.
    vertex: A point of a subgame, at which either chance or one seat picks an edge. A subgame has no
        branches, so a node with decisions after its chance becomes several vertices.
    exit: An edge that leaves the stage, component or subgame that is being solved. The leads after
        it are already known.

The induction solver has stages and exits too, but its nodes are those of the part `numbering`.
`induction` describes them.
"""

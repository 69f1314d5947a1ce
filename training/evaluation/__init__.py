"""Playing games between agents, and what can be said from the results."""

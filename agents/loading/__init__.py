"""From a spec to an agent, the user's own code included."""

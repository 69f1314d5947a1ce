"""Agents for the games of `envs`. Importing this loads no torch."""

from agents.agent import from_policy, from_sb3
from agents.catalogue import make
from agents.check import check
from envs.opponents import Agent

__all__ = ["Agent", "check", "from_policy", "from_sb3", "make"]

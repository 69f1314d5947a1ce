"""Exact solutions, for games that offer the part `numbering`."""

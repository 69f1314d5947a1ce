"""Floh am Po, by Peter Wichmann (Zoch, 2017)."""

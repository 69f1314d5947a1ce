"""Fliegenschmaus, by Dietmar Keusch (HABA, 2015)."""

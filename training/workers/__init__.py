"""Runs tasks here, on local processes or on Ray, and keeps other people's agents apart."""

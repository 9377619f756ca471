"""Summarizes where a run's memory and time went."""

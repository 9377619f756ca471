"""Where a run's memory and time went."""

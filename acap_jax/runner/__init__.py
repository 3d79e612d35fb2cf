"""From points to their statistics: batches, workers and saved work."""

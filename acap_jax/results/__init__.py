"""The results file, and the intervals in it. None of this loads JAX."""

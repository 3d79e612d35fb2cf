"""Bandits to compare ACAP with."""

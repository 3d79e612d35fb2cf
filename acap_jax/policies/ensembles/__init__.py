"""Rules that give a label: votes of the classifiers, and naive guesses."""

"""Points, and one time slot of one replica."""

"""A trial's spec, and the one loop that trains it."""

"""Carry out a plan: the driver's side of a sweep."""

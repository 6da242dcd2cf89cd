"""Carry out a plan: the driver's side of a sweep.

`driver` records the plan in the workspace, and makes a task of each unfinished trial. `schedules`
orders the tasks: a queue for a grid, the draws that `search` makes, or the further `seeds` that a
question needs. `orchestrator.engine` then runs them on Ray. `doctor` reports whether the nodes
could run a sweep at all.
"""

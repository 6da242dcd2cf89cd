def losses_of(objective, indices):
    """Both halves of one pass."""
    return objective.compute(objective.prepare(indices).send())

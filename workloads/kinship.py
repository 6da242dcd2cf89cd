"""Which attribution methods move together. Reports ask too, so this loads no torch."""

BY_ATTENTION = frozenset({"maw", "rollout"})
BY_GRADIENT = frozenset({"gi", "ig", "eg", "gradient", "saliency"})


def kin_of(method: str) -> frozenset[str]:
    return next((kin for kin in (BY_ATTENTION, BY_GRADIENT) if method in kin), frozenset({method}))

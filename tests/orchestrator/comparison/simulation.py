"""Measure the false-positive rate of the test on simulated systems.

`python -m tests.orchestrator.comparison.simulation`
"""

from dataclasses import dataclass, replace

import numpy as np

from orchestrator.comparison import statistics
from orchestrator.comparison.bootstrap import ALPHA, Clusters, Difference, Resampled


@dataclass(frozen=True)
class World:
    """Two systems that are equally good over all seeds and texts. Fields are SDs of what varies."""

    of_seed: float  # a trial as a whole
    of_text: float  # a system on a text, whatever the seed
    of_chance: float  # a trial on an example
    metric: str = "f1"
    texts: int = 200
    rows_of_a_text: int = 3

    def difference(self, rng, seeds, draws, gain=0.0):
        texts = np.repeat(np.arange(self.texts), self.rows_of_a_text)
        gold, ease = rng.integers(3, size=len(texts)), rng.normal(0.5, 1, self.texts)[texts]
        decoy, clusters = (gold + rng.integers(1, 3, len(texts))) % 3, Clusters.of(texts)

        def system(gain):
            own = ease + gain + rng.normal(0, self.of_text, self.texts)[texts]
            for _ in range(seeds):
                skill = own + rng.normal(0, self.of_seed) + rng.normal(0, self.of_chance, len(own))
                if self.metric == "f1":
                    found = statistics.f1(gold, np.where(skill > 0, gold, decoy), 3)
                else:
                    found = getattr(statistics, self.metric)(np.exp(skill / 2))
                yield Resampled.of(found.value, found, clusters, draws)

        return Difference.of(list(system(0)), list(system(gain)))

    def rates(self, seeds, repeats, draws, gain=0.0):
        """Return how often p < ALPHA, for the plain and for the widened multi-bootstrap."""
        rng = np.random.default_rng(seeds)
        found = [self.difference(rng, seeds, draws, gain) for _ in range(repeats)]
        plain = [replace(each, draws=each.draws[:1]) for each in found]
        return [np.mean([each.p() < ALPHA for each in kind]) for kind in (plain, found)]


WORLDS = {
    "Macro-F1, mostly seeds": World(0.5, 0, 0.1),
    "Macro-F1, mostly texts": World(0, 1, 0.1),
    "Macro-F1, mostly chance": World(0, 0, 1),
    "Macro-F1, all three": World(0.1, 0.4, 0.5),
    "A skewed mean of 43 rows, mostly texts": World(0, 1, 0.1, "mean", 43, 1),
    "A skewed mean of 43 rows, all three": World(0.1, 0.4, 0.5, "mean", 43, 1),
    "A median, all three": World(0.1, 0.4, 0.5, "median"),
}

if __name__ == "__main__":
    print("| What varies | 3 seeds, plain | widened | 5 seeds, plain | widened |")
    for name, world in WORLDS.items():
        rates = [rate for seeds in (3, 5) for rate in world.rates(seeds, 1000, 2000)]
        print(f"| {name} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True)
    gained = [WORLDS["Macro-F1, all three"].rates(seeds, 300, 2000, 0.5) for seeds in (3, 5)]
    print(f"| A real gain | {' | '.join(f'{rate:.1%}' for rate in np.ravel(gained))} |")

"""The LSTM sweep on SST with its analyses, beside the same work in one process."""

from orchestrator.benchmarks import commands
from orchestrator.sweeps import load_sweep
from workloads.benchmarks.results import OURS, Comparison, Say
from workloads.datasets.store import DataStore

SWEEP, PROFILE, OVERRIDES = "lstm", "cpu", ("data.name=sst", "resources.gpus=0")


def whole_sweep(store: DataStore, repeats: int | None, say: Say) -> list[Comparison]:
    sweep, data = load_sweep(SWEEP, PROFILE, OVERRIDES), str(store.root.absolute())
    store.load(sweep.specs[0].data)  # so that a download is not timed
    options = ["--profile", PROFILE, "--data-dir", data, *(f"--set={each}" for each in OVERRIDES)]
    contenders = {
        OURS: [*commands.XSTANCE_SWEEP, SWEEP, *options],
        "one trial after another, in one process, with no MLflow or checkpoints": [
            *("-m", "orchestrator.benchmarks.one_process", data, SWEEP, PROFILE, *OVERRIDES)
        ],
    }
    costs: dict[str, list[commands.Cost]] = {name: [] for name in contenders}
    for _ in range(repeats or 1):
        for name, arguments in contenders.items():
            say(f"{name}…")
            costs[name].append(commands.run(arguments))
            say(f"{name}: {costs[name][-1].seconds:.0f} s")
    task = (
        f"The sweep {SWEEP} on SST: {len(sweep.specs)} trials, {len(sweep.analyses)} analyses each"
    )
    seconds = {name: [cost.seconds for cost in each] for name, each in costs.items()}
    peaks = {name: max(cost.peak_bytes for cost in each) for name, each in costs.items()}
    note = f"xstance kept the cores {min(cost.busy for cost in costs[OURS]):.0%} busy."
    return [Comparison(task, commands.hardware(), seconds, peaks, (note,))]

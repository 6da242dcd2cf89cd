"""The `resources` section of a sweep file."""

from pydantic import Field, PositiveInt, field_validator

from workloads.settings import Settings
from workloads.training.checkpoints import CHECKPOINT_SECONDS

SMALLEST_SHARE = 0.01


class ResourceSettings(Settings):
    cpus: PositiveInt | None = None
    """The number of threads for each trial. By default a trial gets a fair share of the cores, up
    to 16, or 2 if it runs on a GPU."""
    gpus: float | None = Field(None, ge=0)
    """Each trial's share of one GPU, from 0.01 to 1, or 0 to train on CPUs. By default as many
    trials share a card as fit in its memory. If you set a share, nothing limits a trial's memory.
    """
    parallel: PositiveInt | None = None
    """How many trials run at once. By default it is as many as the cores and the memory allow."""
    fast_paths: bool = True
    """Whether a GPU may use flash attention, the Triton kernel and CUDA graphs. If this is false,
    everything takes the plain path in float32."""
    checkpoint_seconds: float = Field(CHECKPOINT_SECONDS, ge=0)
    """How often a running trial saves its whole state."""
    storage_wait_seconds: float = Field(60, ge=0)
    """How long trials wait for a workspace that is full or unreachable before the sweep stops."""

    @field_validator("gpus")
    @classmethod
    def _is_a_share_of_one(cls, share: float | None) -> float | None:
        if share and not SMALLEST_SHARE <= share <= 1:
            raise ValueError(
                f"a trial's share of one GPU is 0, or {SMALLEST_SHARE} to 1, not {share:g}"
            )
        return share

"""The `resources` section of a sweep file."""

from pydantic import Field, PositiveInt, field_validator

from workloads.settings import Settings
from workloads.training.checkpoints import CHECKPOINT_SECONDS

SMALLEST_SHARE = 0.01


class ResourceSettings(Settings):
    cpus: PositiveInt | None = None
    gpus: float | None = Field(None, ge=0)
    parallel: PositiveInt | None = None
    fast_paths: bool = True
    checkpoint_seconds: float = Field(CHECKPOINT_SECONDS, ge=0)
    storage_wait_seconds: float = Field(60, ge=0)

    @field_validator("gpus")
    @classmethod
    def _is_a_share_of_one(cls, share: float | None) -> float | None:
        if share and not SMALLEST_SHARE <= share <= 1:
            raise ValueError(
                f"a trial's share of one GPU is 0, or {SMALLEST_SHARE} to 1, not {share:g}"
            )
        return share

"""The penalties, by the section of a sweep file that sets them."""

from workloads.penalties.base import PenaltySettings
from workloads.penalties.diversity import DiversitySettings
from workloads.penalties.prior import PriorSettings

PENALTIES: dict[str, type[PenaltySettings]] = {
    "prior": PriorSettings,
    "diversity": DiversitySettings,
}

"""The penalties, by the section of a sweep file that sets them."""

from workloads.penalties.base import PenaltySettings
from workloads.penalties.diversity import DiversitySettings
from workloads.penalties.prior import PriorSettings
from workloads.registry import Registry

PENALTIES = Registry[type[PenaltySettings]]("penalty", [PriorSettings, DiversitySettings])

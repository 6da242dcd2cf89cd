"""The analyses, by the name that a sweep file lists them under."""

from workloads.analyses.base import Analysis
from workloads.analyses.faithfulness import Faithfulness
from workloads.analyses.rationale_loss import RationaleLoss

ANALYSES: dict[str, type[Analysis]] = {
    analysis.name: analysis
    for analysis in (
        RationaleLoss,
        Faithfulness,
    )
}

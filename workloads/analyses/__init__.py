"""The analyses, by the name that a sweep file lists them under."""

from workloads.analyses.agreement import Agreement
from workloads.analyses.base import Analysis
from workloads.analyses.bias import Bias
from workloads.analyses.conicity import Conicity
from workloads.analyses.erasure import Erasure
from workloads.analyses.extracted_rationales import ExtractedRationales
from workloads.analyses.faithfulness import Faithfulness
from workloads.analyses.naopc import Naopc
from workloads.analyses.part_of_speech import PartOfSpeech
from workloads.analyses.permutation import Permutation
from workloads.analyses.plausibility import Plausibility
from workloads.analyses.rationale_loss import RationaleLoss
from workloads.analyses.shortcut import Shortcut
from workloads.registry import Registry

ANALYSES = Registry[type[Analysis]](
    "analysis",
    [
        RationaleLoss,
        Plausibility,
        Naopc,
        Faithfulness,
        Shortcut,
        Conicity,
        Erasure,
        Permutation,
        Agreement,
        ExtractedRationales,
        PartOfSpeech,
        Bias,
    ],
)

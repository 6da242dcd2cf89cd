"""What reports need to know of a sweep's components.

It is recorded with the sweep, so reading results loads no component, and hence no torch.
"""

from typing import Any

from pydantic import BaseModel

from workloads.registry import Better, MetricKind


class MethodEntry(BaseModel, frozen=True):
    abbreviation: str
    family: str
    is_control: bool = False


class Catalog(BaseModel, frozen=True):
    metrics: dict[str, MetricKind] = {}  # by family
    methods: dict[str, MethodEntry] = {}
    titles: dict[str, str] = {}  # of settings, by key
    labels: dict[str, dict[str, str]] = {}  # of the values of settings, by key and value

    def __or__(self, later: "Catalog") -> "Catalog":
        return Catalog(**{name: own | getattr(later, name) for name, own in self})

    def method(self, name: str) -> MethodEntry:
        return self.methods.get(name) or MethodEntry(abbreviation=name, family=name)


def catalog_of_the_first_release() -> Catalog:
    """Return the catalog for the records that have none. New components are never added here."""
    higher, lower = Better.HIGHER, Better.LOWER
    metrics: dict[str, tuple[Any, ...]] = {
        "macro_f1": ("Macro-F1", higher, "predictions"),
        "accuracy": ("Accuracy", higher, "predictions"),
        "roc_auc": ("ROC-AUC", higher, "predictions"),
        "f1": ("F1", higher, "predictions"),
        "rationale_loss": ("Rationale loss Ω", lower, "rationales"),
        "plausibility.average_precision": ("Average precision", higher, "rationales"),
        "plausibility.token_f1": ("Token-F1", higher, "rationales"),
        "plausibility.iou_f1": ("IOU-F1", higher, "rationales"),
        "auc_tp": ("AUC-TP", lower),
        "comprehensiveness": ("Comprehensiveness", higher),
        "sufficiency": ("Sufficiency", lower),
        "conicity": ("Conicity", lower),
        "erasure": ("Share erased to flip", lower, "explanations", True),
        "permutation.tvd": ("Permutation TVD", higher, "explanations", True),
        "permutation.max_attention": ("Largest attention weight",),
        "agreement.pearson": ("Pearson correlation", higher),
        "agreement.js": ("JS divergence", lower),
        "extracted_rationales.length": ("Rationale length", lower),
        "extracted_rationales.attention": ("Rationale attention", higher),
        "extracted_rationales.accuracy": ("Rationale accuracy", higher),
        "part_of_speech.attention": ("Share of attention",),
        "part_of_speech.tokens": ("Share of tokens",),
        "train.seconds": ("Seconds of training", lower, "training"),
        "train.kept_epoch": ("Kept epoch", None, "training"),
    }
    families = {"attention": "MAW rollout", "gradient": "GI saliency gradient IG EG"}
    families |= {name.lower(): name for name in ("LIME", "occlusion", "uniform", "random")}
    data = "VAST SST IMDB Yelp Amazon 20News Tweets Anemia Diabetes SNLI QQP CNN"
    return Catalog(
        metrics={family: MetricKind(*facts) for family, facts in metrics.items()},
        methods={
            name.lower(): MethodEntry(
                abbreviation=name, family=family, is_control=name in ("uniform", "random")
            )
            for family, names in families.items()
            for name in names.split()
        },
        titles={
            "data.name": "Data",
            "model.kind": "Model",
            "data.rows": "Training rows",
            "prior.budget": "Annotated examples",
            "prior.lambda": "λ",
        },
        labels={
            "data.name": {name.lower(): name for name in data.split()}
            | {f"babi{task}": f"bAbI {task}" for task in (1, 2, 3)},
            "model.kind": {name.lower(): name for name in ("Transformer", "BERT-joint", "LSTM")}
            | {"tga-net": "TGA Net"},
            "model.variant": {
                name.lower(): name for name in ("Vanilla", "Diversity", "Orthogonal")
            },
            "prior.oracle": {
                name: f"{name.title()} oracle" for name in ("gold", "shuffled", "uniform")
            }
            | {"tfidf": "Tf-idf oracle"},
        },
    )

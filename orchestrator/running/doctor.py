"""`xstance doctor`: what each node has, what trials will use there, and what to change."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from rich.filesize import decimal
from rich.text import Text

from orchestrator.engine.cluster import connect
from orchestrator.engine.joining import is_cluster, require_a_head
from orchestrator.planning.slots import Node, candidates, this_machine_with_gpus
from orchestrator.process import output_to
from orchestrator.reporting.wording import counted
from orchestrator.sweeps.resources import ResourceSettings
from workloads.errors import InputError


@dataclass(frozen=True)
class NodeReport:
    node: Node
    used: bool  # whether a sweep with the default resources would give it trials

    @property
    def problems(self) -> list[str]:
        """The problems that would make a sweep refuse to start."""
        found = self.node.problem, self.node.gpu_report.problem
        return [problem for problem in found if problem and self.used]

    def notes(self) -> Iterator[str]:
        gpu_report = self.node.gpu_report
        yield from gpu_report.notes
        if not self.used:
            yield from filter(None, (self.node.problem, gpu_report.problem))
        if reason := gpu_report.triton_problem:
            yield f"LSTMs take the plain path, which is slower, because {reason}."

    def document(self) -> dict[str, Any]:
        node, device = self.node, "cuda" if self.node.gpus else "cpu"
        return {
            "host": node.host or None,
            "cpus": node.cores,
            "memory_bytes": int(node.memory_bytes) if node.memory_bytes < float("inf") else None,
            "gpus": node.gpus,
            "cards": [card._asdict() for card in node.gpu_report.cards],
            "device": device if self.used and not self.problems else None,
            "problems": self.problems,
            "notes": list(self.notes()),
        }

    def lines(self) -> Iterator[Text]:
        node, memory = self.node, self.document()["memory_bytes"]
        yield Text(node.host or "A node that the autoscaler may add, not examined", "bold")
        parts = [counted(node.cores, "CPU"), counted(node.gpus, "GPU") if node.gpus else "no GPU"]
        hardware = [", ".join(parts + ([f"{decimal(memory)} of memory"] if memory else []))]
        for name, free_bytes, total_bytes, _ in node.gpu_report.cards:
            hardware.append(f"{name}: {decimal(free_bytes)} of {decimal(total_bytes)} free")
        facts = [("Has", each, "") for each in hardware] + [("Trials", self._use(), "")]
        facts += [("Problem", problem, "red") for problem in self.problems]
        facts += [("Note", note, "yellow") for note in self.notes()]
        for heading, fact, style in facts:
            yield Text.assemble((f"  {heading:<8}", "dim"), " ", (fact, style))

    def _use(self) -> str:
        if self.problems:
            return "none: a sweep would be refused"
        if not self.used:
            return f"none, since {'other nodes have GPUs' if self.node.cores else 'it has no CPU'}"
        if not self.node.gpus:
            return "on the CPU, in float32"
        if not self.node.gpu_report.cards:
            return "on the GPU"
        bfloat16 = all(card.bfloat16 for card in self.node.gpu_report.cards)
        transformers = "flash attention in bfloat16" if bfloat16 else "the plain path in float32"
        lstms = "the plain path" if self.node.gpu_report.triton_problem else "the Triton kernel"
        return f"on the GPU: transformers by {transformers}, and LSTMs by {lstms} in float32"


@dataclass(frozen=True)
class Diagnosis:
    nodes: list[NodeReport]
    problems: list[str]  # of the cluster as a whole

    @classmethod
    def of(cls, nodes: list[Node]) -> Self:
        try:
            used, problems = candidates(nodes, ResourceSettings()), []
        except InputError as error:
            used, problems = [], [str(error)]
        return cls([NodeReport(node, node in used) for node in nodes], problems)

    @property
    def refused(self) -> bool:
        return bool(self.problems) or any(node.problems for node in self.nodes)

    def document(self) -> dict[str, Any]:
        return {"nodes": [node.document() for node in self.nodes], "problems": self.problems}

    def lines(self) -> Iterator[Text]:
        for node in self.nodes:
            yield from node.lines()
        yield from (Text(f"Problem: {problem}", "red") for problem in self.problems)
        if any(node.used and node.node.gpu_report.problem for node in self.nodes):
            yield Text("To train on CPUs instead, give a sweep --set resources.gpus=0.")
        elif not self.refused:
            yield Text("A sweep can run here.", "green")


def examine(address: str | None) -> list[Node]:
    """Examine every node of a cluster, or else this machine, without starting Ray."""
    if not is_cluster(address):
        return [this_machine_with_gpus()]
    require_a_head(address)
    with (
        TemporaryDirectory() as logs,
        output_to(Path(logs, "driver.log")),
        connect(address, Path(logs)) as cluster,
    ):
        return cluster.nodes(examine="all")

import json
import math

from orchestrator.planning.slots import Node
from orchestrator.running.doctor import Diagnosis
from workloads.hardware.gpus import Card, GpuReport

H100 = GpuReport(1, (Card("H100", 79 * 10**9, 80 * 10**9, True),))
HEAD = Node(0, 0, 8e9, host="head", problem="it lacks torch")


def text(diagnosis):
    return "\n".join(line.plain for line in diagnosis.lines())


def test_each_node_is_told_what_it_will_use():
    t4 = GpuReport(1, (Card("T4", 1, 1, False),), triton_problem="there is no C compiler")
    nodes = [Node(16, 1, 64e9, H100, "a"), Node(4, 1, 16e9, t4, "b"), Node(8, 0, 1e9, host="c")]
    diagnosis = Diagnosis.of([HEAD, *nodes, Node(4, 1, math.inf)])
    assert not diagnosis.refused
    assert text(diagnosis).splitlines()[4:13] == [
        "a",
        "  Has      16 CPUs, 1 GPU, 64.0 GB of memory",
        "  Has      H100: 79.0 GB of 80.0 GB free",
        "  Trials   on the GPU: transformers by flash attention in bfloat16, and LSTMs by the "
        "Triton kernel in float32",
        "b",
        "  Has      4 CPUs, 1 GPU, 16.0 GB of memory",
        "  Has      T4: 1 byte of 1 byte free",
        "  Trials   on the GPU: transformers by the plain path in float32, and LSTMs by the plain "
        "path in float32",
        "  Note     LSTMs take the plain path, which is slower, because there is no C compiler.",
    ]
    documents = json.loads(json.dumps(diagnosis.document(), allow_nan=False))["nodes"]
    assert [each["device"] for each in documents] == [None, "cuda", "cuda", None, "cuda"]
    assert documents[0]["notes"] == ["it lacks torch"]


def test_it_refuses_what_a_sweep_would():
    broken = Node(4, 1, 1e9, GpuReport(1, problem="no kernels"), "b")
    diagnosis = Diagnosis.of([Node(16, 1, 64e9, H100, "a"), broken])
    assert diagnosis.refused
    assert [each["problems"] for each in diagnosis.document()["nodes"]] == [[], ["no kernels"]]
    assert Diagnosis.of([HEAD]).refused
    assert "no node with a CPU" in text(Diagnosis.of([HEAD]))

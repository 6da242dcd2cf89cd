"""Each mistake is found before any training, and the error points at the user's own line."""

import runpy
from pathlib import Path

import pytest

import xstance
from tests.support.plugins import load, write
from workloads.errors import InputError

ROOT = Path(__file__).parents[3]
FIRST_ORDER = "torch.autograd.grad(view.logits.sum(), view.embeddings)[0]"
MISTAKES = {
    "penalty": {
        "view.states.sum()": r"shape \[examples\], here \[\d\], but returned the shape \[\]",
        "1.0": "but returned float",
        "view.attribution('maw').log().mul(view.attribution('maw')).sum(1)": "gave NaN",
        "(view.logits - view.logits).square().sum(1).sqrt()": "NaN gradient",
        "view.logits.detach().square().sum(1)": "has no gradient",
        "view.mask.sum(1)": "has no gradient",
        "view.attention_mask": "a view has no 'attention_mask'; it has token_ids, tokens, mask",
        f"({FIRST_ORDER} * view.embeddings).sum((1, 2))": "create_graph=True",
        "view.logits[:, 0] - view.logits[:, 0].mean()": "another result alone than in a batch",
        "view.states.square().mean((1, 2))": "or on the padding",
        "view.attribution('mav').sum(1)": "unknown attribution method 'mav'; did you mean 'maw'",
        "view.run(keep=view.mask[0]).logits[:, 0]": "keep should be a tensor of shape",
    },
    "attribution": {
        "view.states.norm(dim=2) + 1": "gave scores to padding",
        "view.states[..., 0]": "negative scores",
        "view.logits": r"\[examples, tokens\]",
        "view.rationale": "is not shown the rationales",
    },
    "metric": {
        "view.logits[:, 0] * torch.nan": "gave NaN",
        "view.logits[:, 0].abs() / 0": "an infinite value",
        "view.logits.softmax(0)[:, 0]": "another result alone than in a batch",
    },
}


@pytest.mark.parametrize(
    ("kind", "expression", "said"),
    [(kind, *each) for kind, mistakes in MISTAKES.items() for each in mistakes.items()],
)
def test_a_mistake_is_named(tmp_path, kind, expression, said):
    file = write(tmp_path, f"@xstance.{kind}\ndef mine(view):\n    return {expression}\n")
    with pytest.raises(InputError, match=said) as raised:
        xstance.check(runpy.run_path(str(file))["mine"])
    assert str(raised.value).startswith((f"{file}, line 3: ", f"{file}, line 5: "))


@pytest.mark.parametrize(
    "expression",
    [
        "view.run(embeddings=view.embeddings + torch.randn_like(view.embeddings)).logits[:, 0]",
        "view.run(keep=view.rationale > 0).logits[:, 0] * view.annotated",
        "view.attention(-1).square().sum((1, 2, 3))",
        "view.attribution('eg').square().sum(1)",
    ],
)
def test_a_sound_penalty_passes(tmp_path, expression):
    file = write(tmp_path, f"@xstance.penalty\ndef mine(view):\n    return {expression}\n")
    assert xstance.check(runpy.run_path(str(file))["mine"]) is None


@pytest.mark.parametrize(
    ("file", "name"), [("entropy", "ear"), ("right_reasons", "rrr"), ("sparsity", "sparsity")]
)
def test_the_examples_are_short_and_sound(file, name):
    path = ROOT / f"examples/{file}.py"
    xstance.check(runpy.run_path(str(path))[name])
    assert len(path.read_text().splitlines()) < 30


def test_the_traceback_is_the_users_and_not_ours(tmp_path):
    text = """
        def helper(states):
            return states @ torch.ones(3)

        @xstance.penalty
        def mine(view):
            return helper(view.states)
        """
    file = write(tmp_path, text)
    with pytest.raises(InputError) as raised:
        xstance.check(runpy.run_path(str(file))["mine"])
    first, *frames = str(raised.value).splitlines()
    assert first.startswith(f"{file}, line 5: the penalty mine failed: RuntimeError: size mismatch")
    assert [line.strip() for line in frames if "File" in line] == [
        f'File "{file}", line 9, in mine',
        f'File "{file}", line 5, in helper',
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("@xstance.penalty\ndef prior(view): ...", "line 3: .* taken by a built-in penalty"),
        ("@xstance.attribution\ndef attention(view): ...", "taken by a built-in attribution"),
        ("@xstance.metric\ndef auc_tp(view): ...", "taken by a built-in metric"),
        ("@xstance.metric\ndef train(view): ...", "taken by xstance"),
        ("@xstance.dataset\ndef sst(): ...", "taken by a built-in data set"),
        ("@xstance.penalty\ndef a(v): ...\n@xstance.metric\ndef a(v): ...", "line 5: .*line 3"),
        ("@xstance.penalty\ndef a(view, *, weight=1): ...", "cannot have an argument weight"),
        ("@xstance.penalty\ndef a(view, power): ...", "needs a default for its argument power"),
        ("@xstance.penalty\ndef a(view, top: int = 0.5): ...", "bad default for top"),
        ("@xstance.penalty\ndef a(): ...", "should take a view"),
        ("@xstance.metric(better='more')\ndef a(view): ...", 'line 3: .*better="higher"'),
        ("@torch.no_grad()\n@xstance.metric\ndef a(view): ...", "decorator above xstance.metric"),
        ("def a(:", "line 3: importing the plug-in idea failed: SyntaxError"),
        ("import absent_library", "line 3: .*No module named 'absent_library'"),
        ("raise SystemExit", "line 3: importing the plug-in idea failed"),
    ],
)
def test_a_bad_declaration_is_refused_on_import(tmp_path, text, said):
    with pytest.raises(InputError, match=said):
        load(tmp_path, text)

"""An edit that can change a result changes the version, and no other edit does."""

from textwrap import dedent

import pytest

from tests.support.plugins import load
from workloads.errors import InputError
from workloads.plugins import registration
from workloads.plugins.check import check_components

FILES = {
    "idea.py": '''
        """A study."""
        import os
        from pathlib import Path

        import torch
        import xstance
        import helpers
        import tools.deep
        from helpers import floor
        from stars import *

        POWER = 2
        TOP = 3
        FROM_OUTSIDE = float(os.environ.get("IDEA_SCALE", "1"))
        TABLE = {}
        NOISE = torch.randn(3)
        LOG = Path(__file__).with_name("calls.log")
        with open(LOG, "a") as log:
            log.write("imported")
        OPTIONS = {"shift": 0}
        OPTIONS["shift"] += 1

        def register(function):
            TABLE[function.__name__] = function
            return function

        @register
        def squash(x):
            return x.tanh()

        class Scale:
            KNOWN = {}
            def of(self, x):
                return self.KNOWN["twice"](x * 7)

        def known(function):
            Scale.KNOWN[function.__name__] = function

        @known
        def twice(x):
            return x + x

        @xstance.penalty
        def sharp(view, *, power: float = 2.0):
            """Sharpens."""
            from lazy import late
            focus = view.attribution("norm") ** power ** POWER  # a local, named as the metric is
            words = Path(__file__).with_name("words.txt").read_text()
            focus = TABLE["squash"](Scale().of(helpers.scaled(focus))) + OPTIONS["shift"]
            scale = FROM_OUTSIDE * NOISE[0] * STAR * len(words)
            return tools.deep.down(floor(late(focus))).sum(1) * scale

        @xstance.attribution
        def norm(view):
            return view.states.norm(dim=-1)

        @xstance.attribution
        def other(view):
            return view.states.abs().sum(2)

        @xstance.metric(better="higher")
        def focus(view):
            return helpers.for_the_metric(view.attribution("maw").topk(TOP).values)

        if __name__ == "__main__":
            print("by hand")
        ''',
    "helpers.py": """
        FACTOR = 10
        def scaled(x):
            return x * FACTOR
        def floor(x):
            return x.clamp(min=1e-9)
        def for_the_metric(x):
            return x.sum(1)
        """,
    "lazy.py": "def late(x):\n    return x + 5\n",
    "stars.py": "STAR = 11\n",
    "tools/deep.py": "def down(x):\n    return x - 13\n",
    "words.txt": "zoo",
}


def keys(folder, file=None, old="", new=""):
    for name, text in FILES.items():
        text = dedent(text)
        if name == file:
            assert old in text
            text = text.replace(old, new)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    registration.load([str(folder / "idea.py")], folder)
    registries = registration.PENALTIES | registration.ANALYSES
    return {name: registries[name]().identity() for name in ("sharp", "focus")}


@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        ("idea.py", "# a local", "# another comment", ""),
        ("idea.py", '"""Sharpens."""', '"""Other words."""', ""),
        ("idea.py", 'view.attribution("norm")', "view.attribution(\n        'norm',\n    )", ""),
        (
            "idea.py",
            "import os\nfrom pathlib import Path",
            "from pathlib import Path\nimport re, os",
            "",
        ),
        ("idea.py", "POWER = 2\n", "def unused():\n    return 1\n\n\nPOWER = (2)\n", ""),
        ("idea.py", "by hand", "by foot", ""),
        ("idea.py", "abs().sum(2)", "abs().amax(2)", ""),
        ("idea.py", "TOP = 3", "TOP = 4", "focus"),
        ("idea.py", ".values)", ".values * 2)", "focus"),
        ("helpers.py", "x.sum(1)", "x.mean(1)", "focus"),
        ("idea.py", "POWER = 2", "POWER = 3", "sharp"),
        ("idea.py", "float = 2.0", "float = 3.0", "sharp"),
        ("idea.py", "** power", "* power", "sharp"),
        ("idea.py", "x.tanh()", "x.sigmoid()", "sharp"),
        ("idea.py", "x * 7", "x * 8", "sharp"),
        ("idea.py", "norm(dim=-1)", "norm(p=1, dim=-1)", "sharp"),
        ("idea.py", "x + x", "x - x", "sharp"),
        ("helpers.py", "FACTOR = 10", "FACTOR = 20", "sharp"),
        ("helpers.py", "1e-9", "1e-8", "sharp"),
        ("lazy.py", "5", "6", "sharp"),
        ("stars.py", "11", "12", "sharp"),
        ("tools/deep.py", "13", "14", "sharp"),
        ("words.txt", "zoo", "zoos", "sharp"),
        ("idea.py", "+= 1", "+= 2", "sharp focus"),  # a statement that could change anything
    ],
)
def test_an_edit_changes_the_keys_that_depend_on_it(tmp_path, file, old, new, changed):
    before, after = keys(tmp_path), keys(tmp_path, file, old, new)
    assert [name for name in before if before[name] != after[name]] == changed.split()


def test_a_variable_of_the_environment_counts_and_the_folder_does_not(tmp_path, monkeypatch):
    before = keys(tmp_path / "here")
    assert keys(tmp_path / "there") == before
    monkeypatch.setenv("IDEA_SCALE", "2")
    assert keys(tmp_path / "here")["sharp"] != before["sharp"]


def test_a_method_that_is_named_at_run_time_could_be_any(tmp_path, monkeypatch):
    text = FILES["idea.py"].replace('attribution("norm")', 'attribution("ot" + "her")')
    monkeypatch.setitem(FILES, "idea.py", text)
    assert keys(tmp_path)["sharp"] != keys(tmp_path, "idea.py", "sum(2)", "amax(2)")["sharp"]


def test_the_copy_has_all_that_the_code_needs_and_no_more(tmp_path):
    for name in ("private.csv", ".env", "unrelated.py"):
        (tmp_path / name).write_text("")
    keys(tmp_path, "idea.py", "TOP = 3", "TOP = 3\nSECRETS = '.env'")
    assert registration.active().files.keys() == FILES.keys()


@pytest.mark.parametrize(
    ("top", "expression"),
    [
        ("DATA = Path(r'{store}')", "(DATA / 'words.txt').read_text()"),
        (
            "import os\nDATA = os.path.dirname(__file__) + '/store'",
            "open(os.path.join(DATA, 'words.txt')).read()",
        ),
        ("WORDS = [f.read_text() for f in Path(__file__).parent.glob('s*/*.txt')]", "WORDS[0]"),
        ("with open(f'st{{\"ore\"}}/words.txt') as file:\n    WORDS = file", "str(WORDS.closed)"),
    ],
)
def test_a_file_that_it_reads_is_in_the_key(tmp_path, top, expression):
    (store := tmp_path / "store").mkdir()
    text = f"from pathlib import Path\n{top.format(store=store)}\n"
    text += f"@xstance.metric\ndef mine(view):\n    return len({expression}) * view.labels\n"

    def version(words):
        (store / "words.txt").write_text(words)
        return load(tmp_path, text).versions["mine"]

    assert version("a") == version("a") != version("b")
    assert "store/words.txt" in registration.active().files


def test_a_file_that_no_key_covers_cannot_be_read(tmp_path, make_lstm, sample):
    (tmp_path / "words_1.txt").write_text("a")
    load(tmp_path, "@xstance.metric\ndef mine(view):\n    open(f'words_{1}.txt').close()")
    with pytest.raises(InputError, match=r"reads .*words_1\.txt, which xstance cannot foresee"):
        check_components([registration.ANALYSES["mine"]()], make_lstm(), sample)


@pytest.mark.parametrize(
    "top",
    [
        "import os\ndef env(name):\n    return os.environ.get(name)\n"
        "def f(x):\n    return env('IDEA_SCALE')",
        "import functools\n@functools.singledispatch\ndef f(x): ...\n"
        "@f.register\ndef _(x: int):\n    return EDITED",
        "def setup(n):\n    torch.set_printoptions(precision=n)\nunread = setup(EDITED)\nf = abs",
    ],
    ids=["variable", "dispatch", "effect"],
)
def test_an_indirect_edit_changes_the_key(tmp_path, monkeypatch, top):
    def version(value):
        monkeypatch.setenv("IDEA_SCALE", value)
        text = f"{top}\n@xstance.metric\ndef mine(view):\n    return f(1)"
        return load(tmp_path, text.replace("EDITED", value)).versions["mine"]

    assert version("3") != version("4")

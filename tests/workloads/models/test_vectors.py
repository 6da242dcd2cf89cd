import gzip

import pytest
import torch

from tests.support.published_files import write_files
from workloads.datasets.store import DataStore
from workloads.errors import InputError, NotDownloadedError
from workloads.models.lstm.vocabulary import VectorFile, locate_vectors, read_vectors

GLOVE = "zoos 1 2 3\n. . . 7 7 7\nabsent 0.5 0 0\nthe -1e-2 0 4\nzoos 9 9 9\n"
FASTTEXT = "4 3\r\nzoos 1 2 3 \r\ncaf\xe9 7 7 7 \r\n\r\nthe -0.01 0 4 \r\n"


def test_only_the_vocabularys_rows_decide_the_start_however_they_are_saved(
    make_lstm_spec, sample, tmp_path
):
    write_files(tmp_path, {"glove.txt": GLOVE, "fast.vec": FASTTEXT})
    (tmp_path / "glove.txt.gz").write_bytes(gzip.compress(GLOVE.encode()))
    write_files(tmp_path, {"in/glove.txt": GLOVE, "README": "x"}, "zip")
    archive = write_files(
        tmp_path / "vectors", {"glove.6B.100d.txt": "x", "glove.6B.50d.txt": GLOVE}, "zip"
    )
    archive.rename(archive.with_name("glove.6B.zip"))
    paths = [
        str(tmp_path / name) for name in ("glove.txt", "fast.vec", "glove.txt.gz", "download.zip")
    ]
    specs = [make_lstm_spec({"model.vectors": each}) for each in (*paths, "glove.6B.50d")]
    starts = [spec.model.pretrained(sample, DataStore(tmp_path, download=False)) for spec in specs]
    assert len({start.digest for start in starts}) == 1

    model = specs[0].model.build(sample, starts[0])
    words = model.tokenizer.words
    assert f"has 2 of the vocabulary's {len(words) - 1:,} words" in starts[0].notes[0]
    for table in model.embedding.weight.chunk(2):
        expected = torch.zeros(len(words), 3)
        expected[[words.index("zoos"), words.index("the")]] = torch.tensor(
            [[1, 2, 3], [-0.01, 0, 4]]
        )
        assert torch.equal(table, expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1 2 3\nb 1 2\n", "line 2: 'b' has 2 numbers, not 3"),
        ("a 1 2 3\nb 1 2 3 4\n", "line 2: 'b' has 4 numbers, not 3"),
        ("9 2\na 1 2 3\n", "line 2: 'a' has 3 numbers, not 2"),
        ("a 1 2\nzoos 1 nan\n", "line 2: a word should be followed by finite numbers"),
        ("<html>not found here</html>\n", "line 1: a word should be followed by finite numbers"),
        ("a,1,2\n", "line 1: expected a word and"),
        ("", "the file has no vectors"),
    ],
)
def test_a_bad_file_is_named_with_its_row(tmp_path, text, message):
    (tmp_path / "v.txt").write_text(text)
    with pytest.raises(InputError, match=f"v.txt.*{message}"):
        read_vectors(VectorFile(tmp_path / "v.txt"), ["zoos"])


def test_a_name_is_not_taken_for_other_vectors_and_a_wrong_one_lists_the_right(tmp_path):
    store = DataStore(tmp_path, download=False)
    write_files(tmp_path / "vectors", {"glove.840B.300d.txt": GLOVE}, "zip")
    write_files(tmp_path / "vectors", {"glove.6B.50d.top.txt": GLOVE})
    assert locate_vectors("glove.6B.50d", store).path.name == "glove.6B.50d.top.txt"
    with pytest.raises(NotDownloadedError):
        locate_vectors("glove.6B.300d", store)
    with pytest.raises(InputError, match=r"not null, a file or .*fasttext\.simple\.300d"):
        locate_vectors("glove", store)

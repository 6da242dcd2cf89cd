import pytest

from workloads.datasets.report import ENGLISH, WordLists, profile
from workloads.datasets.wordlists import read_lexicon
from workloads.errors import InputError
from workloads.text.examples import Example, Span, Split


def test_shares_are_means_over_the_annotated_examples():
    examples = [
        Example("1", "Zoos are cruel.", "con", "city zoos", (Span(0, 14),)),
        Example("2", "It is good", "pro", "trams", (Span(7, 8, 0.5),)),
        Example("3", "Not annotated", "pro", "trams"),
    ]
    lists = WordLists(lexicon={"positive": {"good"}, "negative": {"cruel"}})
    assert profile(Split.of(examples), lists) == pytest.approx(
        {
            "tokens": (3 / 4 + 1 / 3) / 2,
            "topic": 1 / 2,
            "stopwords": 1 / 6,
            "positive": 1 / 2,
            "negative": 1 / 6,
        }
    )
    assert profile(Split.of(examples[2:]), ENGLISH) == {}


@pytest.mark.parametrize(
    "content",
    [
        "word,polarity\r\nGood,Positive\r\n,\r\nhate,neg\r\nso,neutral\r\n",
        '"good";"1,5"\n"hate";"-2"\n',
        "# scores\ngood\t1.9\t0.9\t[2, 1]\nhate\t-2.7\t1.0\t[-3, -2]\n",
        "len=1 word1=good stemmed1=n priorpolarity=positive\n"
        "len=1 word1=hate stemmed1=y priorpolarity=negative\n",
    ],
)
def test_a_lexicon_is_read_in_its_usual_forms(tmp_path, content):
    (tmp_path / "words").write_text(content)
    lexicon = read_lexicon(tmp_path / "words")
    assert [each.words for each in lexicon.values()] == [{"good"}, {"hate"}]
    assert ("hated" in lexicon["negative"]) == ("stemmed1=y" in content)
    assert "goods" not in lexicon["positive"]


def test_a_line_with_no_polarity_is_named(tmp_path):
    (tmp_path / "words").write_text("good positive\nhate\n")
    with pytest.raises(InputError, match="line 2: 'hate' should be a word, and then"):
        read_lexicon(tmp_path / "words")


def test_vast_is_near_the_papers_profile(real_data, real_file):
    lexicon = read_lexicon(real_file("lexicons/subjclueslen1-HLTEMNLP05.tff"))
    published = {
        "tokens": 0.26,
        "topic": 0.51,
        "stopwords": 0.44,
        "positive": 0.1,
        "negative": 0.09,
    }
    found = profile(real_data("vast").train, WordLists(lexicon=lexicon))
    assert found == pytest.approx(published, abs=0.04)

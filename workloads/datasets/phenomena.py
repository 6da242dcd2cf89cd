"""Four of the five phenomena that make a stance hard to tell, derived from their definitions.

The fifth, sarcasm, takes a reader.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from workloads.examples import Example, without

_QUOTATION = re.compile(r'["“][^"“”]+["”]')
_NEUTRAL = "neutral"


def with_derived_phenomena(examples: Sequence[Example]) -> Iterator[Example]:
    topics, stances = defaultdict(set), defaultdict(set)
    for example in examples:
        topics[example.text].add(example.topic)
        stances[example.text].add(example.label)
    for example in examples:
        text = example.text
        found = {
            "imp": example.label != _NEUTRAL and str(example.topic).lower() not in text.lower(),
            "mlt": len(topics[text]) > 1,
            "mls": len(stances[text] - {_NEUTRAL}) > 1,
            "qte": bool(_QUOTATION.search(text)),
        }
        tags = (name if present else without(name) for name, present in found.items())
        yield example._replace(tags=(*example.tags, *tags))

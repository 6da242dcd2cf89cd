"""YAML as people mean it: `1e-5` is a number, and a key that is given twice is a mistake."""

import re
from collections.abc import Hashable
from typing import Any

import yaml

from orchestrator.keys import canonical
from workloads.errors import InputError, brief

MAX_CHARACTERS = 1_000_000
MAX_VALUES = 200_000  # with aliases written out
MAX_DEPTH = 20


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key {brief(key.value)} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"),
    list("-+0123456789."),
)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)  # only text


def parse_yaml(text: str, where: str) -> Any:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{where}: more than the limit of {MAX_CHARACTERS:,} characters")
    try:
        loader = _Loader(text)
        node = loader.get_single_node()
        if node is None:
            return None
        _check_size(node, where)
        return canonical(loader.construct_document(node))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise InputError(f"{where}{line}: this is not valid YAML: {problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{where}: this is not valid YAML: {str(error).splitlines()[0]}") from None
    except LookupError:
        raise InputError(f"{where}: this is not valid YAML: a value does not fit its tag") from None
    except RecursionError:
        raise InputError(f"{where}: nested more than {MAX_DEPTH} deep") from None


def _check_size(root: yaml.Node, where: str) -> None:
    """A few lines of aliases can stand for billions of values, or for a loop."""
    waiting, count = [(root, 0)], 0
    while waiting:
        node, depth = waiting.pop()
        if depth > MAX_DEPTH:
            raise InputError(f"{where}: nested more than {MAX_DEPTH} deep")
        if (count := count + 1) > MAX_VALUES:
            raise InputError(f"{where}: more than the limit of {MAX_VALUES:,} values")
        if isinstance(node, yaml.MappingNode):
            waiting.extend((child, depth + 1) for pair in node.value for child in pair)
        elif isinstance(node, yaml.SequenceNode):
            waiting.extend((child, depth + 1) for child in node.value)

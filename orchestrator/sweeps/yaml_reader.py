"""Parse YAML so that `1e-5` is a number, names and labels are text, and no key repeats."""

import re
from collections.abc import Hashable
from typing import Any

import yaml

from orchestrator.keys import canonical
from workloads.errors import InputError, brief

MAX_CHARACTERS = 1_000_000
MAX_VALUES = 200_000  # with aliases expanded
MAX_DEPTH = 20

_LABEL = re.compile(r"(^|\.)(extra_tests\.[^.]+\.labels|model\.answers)\.")  # matches a dotted key
_LABEL_OR_NULL = re.compile(r"(^|\.)(model|data)\.labels\.")
_LABEL_SETTINGS = {"missing_labels": {"null"}, "keep_labels": {"bool"}}
"""The other settings that take labels, each with the YAML types that it also accepts."""
_TEXT, _MERGE = "tag:yaml.org,2002:str", "tag:yaml.org,2002:merge"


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
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)  # keep as text


def parse_yaml(text: str, where: str, key: str = "") -> Any:
    """Parse a document; or, given a dotted `key`, the value of that setting."""
    is_text = _LABEL.search(key) or (key == "model.prompt" and "{text}" in text)
    if is_text and not text.lstrip().startswith(("'", '"', '["')):
        return text.strip()  # a label such as `#1`, or `Review: {text}`, would not survive YAML
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{where}: more than the limit of {MAX_CHARACTERS:,} characters")
    try:
        loader = _Loader(text)
        node = loader.get_single_node()
        if node is None:
            return None
        _check_size(node, where)
        return canonical(loader.construct_document(_as_typed(node, key)))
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


def _as_typed(node: yaml.Node, key: str) -> yaml.Node:
    """Copy the tree with its keys and labels as text. YAML reads `no` as false, and `010` as 8.

    The nodes are not changed in place, because an alias may use one for another setting too.
    """
    if isinstance(node, yaml.MappingNode):
        pairs = [
            (name, _as_typed(value, key))
            if name.tag == _MERGE
            else (_retagged(name), _as_typed(value, f"{key}.{name.value}"))
            for name, value in node.value
        ]
        return yaml.MappingNode(node.tag, pairs, node.start_mark, node.end_mark)
    if isinstance(node, yaml.SequenceNode):
        items = [_as_typed(item, key) for item in node.value]
        return yaml.SequenceNode(node.tag, items, node.start_mark, node.end_mark)
    return _retagged(node) if _is_a_label(node, key) else node


def _is_a_label(node: yaml.Node, key: str) -> bool:
    if _LABEL.search(key):
        return True
    setting, yaml_type = key.rpartition(".")[2], node.tag.rpartition(":")[2]
    other_types = {"null"} if _LABEL_OR_NULL.search(key) else _LABEL_SETTINGS.get(setting)
    return other_types is not None and yaml_type not in other_types


def _retagged(node: yaml.Node) -> yaml.Node:
    if not isinstance(node, yaml.ScalarNode):
        return node
    return yaml.ScalarNode(_TEXT, node.value, node.start_mark, node.end_mark)


def _check_size(root: yaml.Node, where: str) -> None:
    """Limit depth and size, since a few aliases can expand to billions of values or a loop."""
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

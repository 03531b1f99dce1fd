"""Parsing of YAML into plain Python values, with the source location of every key."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import yaml

from ensemblecli.errors import EnsError

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 100_000

KeyPath = tuple[str | int, ...]
"""The mapping keys and list indices that lead to a value, such as `("cv", "folds")`."""
Problem = tuple[KeyPath, str]
"""An error message, with the path of the value that it is about."""

_SYNTAX_HINTS = {
    b"\t": " Indent with spaces, not tabs.",
    b"\xc2\xa0": " The file has no-break spaces: replace them with plain ones.",
    b"```": " Remove the code fence.",
}
"""A hint to append to a syntax error, for each byte sequence that commonly causes one."""
_NESTED_MODEL_KEYS = ("meta", "base")

# The scalars of YAML 1.2. PyYAML implements 1.1, in which 1e-3 is text, `no` is false and 010 is 8.
_SCALAR_PARSERS: list[tuple[str, Callable[[str], Any]]] = [
    (r"~|null|", lambda _: None),
    (r"true|false", lambda text: text.lower() == "true"),
    (r"[-+]?(0|[1-9][0-9_]{0,30})", lambda text: int(text.replace("_", ""))),
    (r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|[0-9]+e[-+]?[0-9]+)", float),
    (r"[-+]?\.inf|\.nan", lambda text: float(text.replace(".", ""))),
]


class SourceNumber:
    """A mixin for a number that keeps its source text, because the label `1.10` is not `1.1`."""

    text: str

    def __new__(cls, text: str, value: Any) -> Self:
        number = super().__new__(cls, value)  # type: ignore[call-arg]
        number.text = text
        return number

    def __getnewargs_ex__(self) -> tuple[tuple[str, Any], dict[str, Any]]:
        """Support pickling, by which a request reaches the command server."""
        return (self.text, self.real), {}  # type: ignore[attr-defined]

    def __str__(self) -> str:
        return self.text


class _SourceInt(SourceNumber, int):
    pass


class _SourceFloat(SourceNumber, float):
    pass


_SOURCE_NUMBER_TYPES = frozendict({int: _SourceInt, float: _SourceFloat})


def _parse_scalar(node: yaml.ScalarNode) -> Any:
    """Return the node's value. A number that Python would format differently keeps its text."""
    text = node.value
    if node.style is not None:  # Quoted and block scalars are always strings.
        return text
    for pattern, parse in _SCALAR_PARSERS:
        if re.fullmatch(pattern, text, re.IGNORECASE):
            value = parse(text)
            if type(value) in _SOURCE_NUMBER_TYPES and str(value) != text:
                return _SOURCE_NUMBER_TYPES[type(value)](text, value)
            return value
    return text


@dataclass
class Document:
    """The unvalidated content of a spec, with the source location of every key.

    In its methods, `origin` names a source that is not the file, such as "`settings=`". It is used
    as the location instead of a line and column.
    """

    name: str
    """The file's path, or a description of the source if there is no file."""
    content: dict[str, Any] = field(default_factory=dict)
    locations: dict[KeyPath, str] = field(default_factory=dict)
    duplicate_keys: list[Problem] = field(default_factory=list)
    value_count: int = 0
    """The number of values parsed so far, with aliases expanded."""

    def find_location(self, path: KeyPath) -> str:
        """Return the location of `path`, or else of its nearest ancestor that has one."""
        for length in range(len(path), 0, -1):
            if path[:length] in self.locations:
                return self.locations[path[:length]]
        return self.name

    def raise_problems(self, problems: Iterable[Problem]) -> None:
        """Raise one `EnsError` with a line for each distinct problem, if there are any."""
        lines = []
        for path, message in problems:
            dotted_path = ".".join(map(str, path))
            lines.append(f"{self.find_location(path)}: {dotted_path}: {message}")
        if lines:
            raise EnsError("\n".join(dict.fromkeys(lines)))

    def parse(self, text: bytes | str, root: KeyPath = (), origin: str | None = None) -> Any:
        """Return the value of the YAML `text`, and record its keys' locations under `root`."""
        source_name = origin or self.name
        if len(text) > MAX_BYTES:
            raise EnsError(f"{source_name}: a spec may have at most {MAX_BYTES:,} bytes.")
        try:
            self._validate_nesting(text)
            node = yaml.compose(text, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            raise EnsError(_format_syntax_error(error, text, source_name)) from error
        except (yaml.YAMLError, ValueError, OverflowError) as error:
            cause = str(error).splitlines()[0]
            raise EnsError(f"{source_name}: this is not YAML in UTF-8: {cause}.") from error
        if node is None:
            return None
        return self._build_value(node, root, origin, depth=len(root))

    def set_value(self, keys: list[str], value: Any, origin: str) -> None:
        """Replace the value at `keys`, creating any missing mappings along the path."""
        node: Any = self.content
        for depth, key in enumerate(keys):
            subscript: str | int = key
            if isinstance(node, list) and key.isdecimal() and int(key) < len(node):
                subscript = int(key)
            elif not isinstance(node, dict):
                raise EnsError(f"{origin}: {'.'.join(keys[:depth])} has no key or index {key!r}.")
            elif node.get(key) is None or node[key] is True:  # As in `early_stopping: true`.
                node[key] = {}
                self.locations[tuple(keys[: depth + 1])] = origin
            elif isinstance(node[key], str) and _is_model_path(keys[: depth + 1]):
                node[key] = {"type": node[key]}
            parent: Any = node
            node = parent[subscript]
        parent[subscript] = value

        path = tuple(keys)
        self.locations = {
            other_path: location
            for other_path, location in self.locations.items()
            if other_path[: len(path)] != path
        }
        self.locations[path] = origin

    def _validate_nesting(self, text: bytes | str) -> None:
        """Check the depth on the event stream, before the recursive `yaml.compose` runs."""
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
                self._validate_depth(depth)
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1

    def _validate_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise EnsError(f"{self.name}: a spec may be nested at most {MAX_DEPTH} levels deep.")

    def _build_value(self, node: yaml.Node, path: KeyPath, origin: str | None, depth: int) -> Any:
        self.value_count += 1
        if self.value_count > MAX_VALUES:
            limit = f"at most {MAX_VALUES:,} values, with aliases expanded"
            raise EnsError(f"{self.name}: a spec may have {limit}.")
        self._validate_depth(depth)

        if isinstance(node, yaml.ScalarNode):
            return _parse_scalar(node)
        if isinstance(node, yaml.MappingNode):
            return self._build_mapping(node, path, origin, depth)
        items = []
        for index, item_node in enumerate(node.value):
            item_path = (*path, index)
            self.locations[item_path] = origin or self._format_location(item_node)
            items.append(self._build_value(item_node, item_path, origin, depth + 1))
        return items

    def _build_mapping(
        self, node: yaml.Node, path: KeyPath, origin: str | None, depth: int
    ) -> dict[str, Any]:
        """Build a mapping. Its own keys override those merged by `<<`, of which the first wins."""
        explicit_items: dict[str, Any] = {}
        merged_items: dict[str, Any] = {}
        for key_node, value_node in node.value:
            location = origin or self._format_location(key_node)
            if not isinstance(key_node, yaml.ScalarNode):
                raise EnsError(f"{location}: a key must be plain text.")
            key = key_node.value

            is_sequence = isinstance(value_node, yaml.SequenceNode)
            sources = value_node.value if is_sequence else [value_node]
            if key == "<<" and all(isinstance(source, yaml.MappingNode) for source in sources):
                for source in sources:
                    merged_items = self._build_value(source, path, origin, depth + 1) | merged_items
                continue

            key_path = (*path, key)
            if key in explicit_items:
                message = f"this key is given twice, first at {self.locations[key_path]}. Keep one."
                self.duplicate_keys.append((key_path, message))
            self.locations[key_path] = location
            explicit_items[key] = self._build_value(value_node, key_path, origin, depth + 1)
        return merged_items | explicit_items

    def _format_location(self, node: yaml.Node) -> str:
        return f"{self.name}:{node.start_mark.line + 1}:{node.start_mark.column + 1}"


def _is_model_path(keys: list[str]) -> bool:
    """Return whether `keys` leads to a model, which may be written as only its type."""
    return keys[:-1] == ["models"] or keys[-1] in _NESTED_MODEL_KEYS


def _format_syntax_error(error: yaml.MarkedYAMLError, text: bytes | str, source_name: str) -> str:
    mark = error.problem_mark
    location = f"{source_name}:{mark.line + 1}:{mark.column + 1}" if mark else source_name
    content = text if isinstance(text, bytes) else text.encode()
    hints = "".join(hint for sequence, hint in _SYNTAX_HINTS.items() if sequence in content)
    return f"{location}: this is not valid YAML: {error.problem}.{hints}"

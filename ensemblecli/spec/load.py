"""Loading of a spec with its overrides, and conversion of a spec back to YAML."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from ensemblecli.errors import EnsError, suggest_name
from ensemblecli.spec import checks
from ensemblecli.spec.document import MAX_BYTES, Document, KeyPath, Problem
from ensemblecli.spec.schema import MAX_NAME_LENGTH, ModelSpec, Preset, ReadOptions, Spec
from ensemblecli.spec.validation_errors import has_child, translate_validation_error

SPEC_SUFFIXES = (".yaml", ".yml")
_MAX_MODEL_REFERENCE_DEPTH = 8
_YAML_LINE_WIDTH = 96


@dataclass(frozen=True)
class StoredDecisions:
    """The decisions that a saved run inferred from its table, to read and split it the same way."""

    types: Mapping[str, str]
    """The type of each feature column."""
    entity: str | None
    """The detected group column, or None if there was none."""
    groups_duplicates: bool
    parser_version: int
    time_column: str | None = None
    """The detected time column, or None if there was none."""


@dataclass(frozen=True)
class Request:
    """A validated spec, with its source document and the inputs that are not spec keys."""

    spec: Spec
    document: Document
    table: Any = None
    """An in-memory table, such as a DataFrame, to read instead of `data.path`."""
    preset: Preset | None = None
    extra_metric: str | None = None
    """A metric to score in addition to those in the spec."""
    stored: StoredDecisions | None = None
    """The decisions to repeat, if the request reopens a saved run."""
    keeps_identifiers: bool = False
    """Whether columns that look like row or entity identifiers are features too."""

    @property
    def input_paths(self) -> list[str | Path]:
        """The paths of the spec and its tables."""
        data_spec = self.spec.data
        paths: list[str | Path] = [self.document.name, *data_spec.paths]
        if data_spec.test:
            paths.append(data_spec.test)
        return paths


def load_request(
    source: Any,
    *,
    data: Any = None,
    target: str | None = None,
    settings: Sequence[str] = (),
    preset: Preset | None = None,
) -> Request:
    """Load a spec, apply the overrides, and raise one `EnsError` for all of its problems.

    `source` is a spec's path, a spec as a dict, or a table (a path or a DataFrame) that gets the
    default portfolio. The keyword arguments are those of `ensemblecli.Overrides`.
    """
    base_directory = Path()
    default_name = None
    if isinstance(source, dict):
        document = Document("spec", copy.deepcopy(source))
    elif isinstance(source, str | Path) and str(source).lower().endswith(SPEC_SUFFIXES):
        spec_path = Path(source)
        document = _read_document(spec_path)
        base_directory = spec_path.parent
        default_name = spec_path.stem
    elif data is not None:
        raise EnsError("With `data=`, the first argument must be a spec ending in .yaml or .yml.")
    else:
        document = Document("command line", {"data": {}})
        data = source

    # Paths in overrides are relative to the working directory, so overrides are applied afterward.
    _resolve_data_paths(document.content, base_directory)
    for setting in settings:
        _apply_setting(document, setting)

    table = None
    if isinstance(data, str | Path | list | tuple):
        paths = [str(data)] if isinstance(data, str | Path) else [str(path) for path in data]
        document.set_value(["data", "path"], paths[0] if len(paths) == 1 else paths, "`data=`")
        if paths and not default_name:
            default_name = Path(paths[0]).name.partition(".")[0].strip("-")
    elif hasattr(data, "iloc"):
        table = data.copy(deep=False)  # Copy-on-write keeps the caller's later edits out of it.
    else:
        table = data
    if target is not None:
        document.set_value(["data", "target"], target, "`target=`")

    spec = _validate_document(document, requires_path=table is None)
    if preset and spec.models:
        raise EnsError("`preset=` sizes the default portfolio, but this spec lists its own models.")
    name = spec.name or (default_name or "data")[:MAX_NAME_LENGTH]
    return Request(spec.replace(name=name), document, table, preset)


def load_read_options(settings: Sequence[str]) -> ReadOptions:
    """Return the read options in `settings`, each of the form `data.key=value`."""
    allowed_keys = [f"data.{name}" for name in ReadOptions.model_fields]
    for setting in settings:
        key = setting.partition("=")[0]
        if key not in allowed_keys:
            hint = suggest_name(key, allowed_keys)
            raise EnsError(f"`settings=` {key} does not apply to predicting. {hint}")
    # The path and the target are placeholders, which a valid spec requires.
    return load_request("-", target="-", settings=settings).spec.data


def validate_read_options(keywords: Mapping[str, Any]) -> ReadOptions:
    """Return the read options that a Python caller passed as keyword arguments."""
    for key in keywords:
        if key not in ReadOptions.model_fields:
            hint = suggest_name(key, ReadOptions.model_fields)
            raise EnsError(f"There is no keyword argument {key!r}. {hint}")
    try:
        return ReadOptions(**keywords)
    except ValidationError as error:
        problems = translate_validation_error(error, keywords)
        raise EnsError("\n".join(f"{path[0]}: {message}" for path, message in problems)) from None


def relocate_spec(spec: Spec, directory: Path) -> dict[str, Any]:
    """Return `spec` as a dict, with its paths relative to the `directory` it will be saved in."""

    def relocate_path(path: str) -> str:
        if path == "-":
            return path
        file = Path(path).resolve()
        base_directory = directory.resolve()
        if file.drive != base_directory.drive:  # Windows has no relative path between drives.
            return file.as_posix()
        return Path(os.path.relpath(file, base_directory)).as_posix()

    return spec.map_paths(relocate_path).to_dict()


class _SpecDumper(yaml.SafeDumper):
    """A YAML dumper that writes lists in flow style, and writes no aliases."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        """Quote text such as '1e3', which is a number to `Document` but not to PyYAML."""
        may_be_number = data[:1] in "+-.0123456789" and not data.startswith("..")
        return self.represent_scalar("tag:yaml.org,2002:str", data, "'" if may_be_number else None)

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_SpecDumper.add_representer(str, _SpecDumper.represent_str)
_SpecDumper.add_representer(list, _SpecDumper.represent_list)


def format_yaml(content: dict[str, Any]) -> str:
    """Format `content` as YAML, with mappings in block style and lists in flow style."""
    return yaml.dump(
        content, Dumper=_SpecDumper, sort_keys=False, allow_unicode=True, width=_YAML_LINE_WIDTH
    )


def _read_document(path: Path) -> Document:
    document = Document(str(path))
    try:
        with path.open("rb") as file:
            content = document.parse(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise EnsError(f"Cannot read {path}: {error.strerror}.") from error
    if not isinstance(content, dict):
        raise EnsError(f"{path}: a spec is a mapping, with keys such as `data` and `models`.")
    document.content = content
    return document


def _resolve_data_paths(content: dict[str, Any], base_directory: Path) -> None:
    """Join `data.path` and `data.test` to `base_directory`, in place. They may be invalid."""

    def resolve_path(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [resolve_path(item) for item in value]
        if isinstance(value, str | Path) and value != "-":
            return str(base_directory / os.path.expanduser(value))
        return value

    data_section = content.get("data")
    if isinstance(data_section, dict):
        for key in data_section.keys() & {"path", "test"}:
            data_section[key] = resolve_path(data_section[key])


def _apply_setting(document: Document, setting: str) -> None:
    """Apply an override of the form `key.path=value`, whose value is YAML."""
    origin = "`settings=`"
    dotted_key, separator, value_text = setting.partition("=")
    if not (dotted_key and separator):
        raise EnsError(f"{origin} {setting}: write key.path=value, such as cv.folds=3.")
    keys = dotted_key.strip().split(".")
    value = document.parse(value_text, tuple(keys), origin)
    document.set_value(keys, value, origin)


def _validate_document(document: Document, *, requires_path: bool) -> Spec:
    """Return the document's spec, or raise one `EnsError` for all of its problems."""
    # `_build_spec` removes invalid entries, and a reference to one is not a second error.
    entry_names = []
    for key in ("models", "ensembles"):
        section = document.content.get(key)
        if isinstance(section, dict):
            entry_names += list(section)

    spec, schema_problems = _build_spec(document.content)
    problems = [*document.duplicate_keys, *schema_problems, *checks.check_spec(spec, entry_names)]
    has_data_problem = any(path[0] == "data" for path, _ in problems)
    if not has_data_problem:
        if requires_path and not spec.data.path:
            problems.append((("data", "path"), "name the table here, or with `data=`."))
        if not spec.data.target:
            problems.append((("data", "target"), "name the column to predict, with `target=`."))
    document.raise_problems(problems)
    return spec


def _build_spec(content: dict[str, Any]) -> tuple[Spec, list[Problem]]:
    """Return the valid part of `content` as a spec, and the problems with the rest.

    Invalid values are removed from `content`, so that what remains can be checked further.
    """
    problems: list[Problem] | None = None
    while True:
        try:
            spec = Spec.model_validate(content)
        except ValidationError as error:
            messages_by_path = dict(translate_validation_error(error, content))
            if problems is None:  # Errors in later passes are caused by the removals.
                problems = list(messages_by_path.items())
            # In descending order, removing a list item does not shift the indices still to come.
            for path in sorted(messages_by_path, key=_make_sort_key, reverse=True):
                _remove_value(content, path)
        else:
            return _resolve_model_references(spec, content), problems or []


def _make_sort_key(path: KeyPath) -> list[str]:
    """Return a key that compares as text, with list indices padded to sort numerically."""
    return [str(key).zfill(9) for key in path]


def _remove_value(node: Any, path: KeyPath) -> None:
    """Delete the value at `path`, if there is one. An empty path clears `node`."""
    if not path:
        node.clear()
        return
    key = path[0]
    if not has_child(node, key):
        return
    if len(path) > 1:
        _remove_value(node[key], path[1:])
    else:
        del node[key]


def _resolve_model_references(spec: Spec, content: dict[str, Any]) -> Spec:
    """Replace each `base` or `meta` that is the name of one of `spec.models` with that model.

    Only `content` shows whether a model was written as a string, and so may be a reference.
    """

    def resolve_base(model: ModelSpec, raw_model: Any, visited: tuple[str, ...]) -> ModelSpec:
        if not model.base:
            return model
        return model.replace(base=resolve_model(model.base, raw_model["base"], visited))

    def resolve_model(model: ModelSpec, raw_model: Any, visited: tuple[str, ...]) -> ModelSpec:
        is_reference = isinstance(raw_model, str) and raw_model in spec.models
        if is_reference and raw_model not in visited and len(visited) < _MAX_MODEL_REFERENCE_DEPTH:
            name = raw_model
            return resolve_base(spec.models[name], content["models"][name], (*visited, name))
        return resolve_base(model, raw_model, visited)

    models = {
        name: resolve_base(model, content["models"][name], visited=(name,))
        for name, model in spec.models.items()
    }
    ensembles = dict(spec.ensembles)
    for name, ensemble in spec.ensembles.items():
        if ensemble.meta:
            meta = resolve_model(ensemble.meta, content["ensembles"][name]["meta"], visited=())
            ensembles[name] = ensemble.replace(meta=meta)
    return spec.replace(models=models, ensembles=ensembles)

"""`ens export`: conversion of a saved model to a standalone ONNX file."""

from pathlib import Path

from ensemblecli.errors import format_list
from ensemblecli.files import write_atomically
from ensemblecli.options import Options
from ensemblecli.render.view import Block, Note, Table, View, format_file_size
from ensemblecli.results.result import Record
from ensemblecli.serving.export import GraphInput, list_outputs, to_onnx
from ensemblecli.serving.model import Model
from ensemblecli.serving.notices import generate_sharing_notices


class ExportResult(Record):
    """The description of an exported ONNX file."""

    file: str
    bytes: int
    """The size of the file."""
    inputs: list[GraphInput]
    classes: list[str]
    """The labels in the order of the `probabilities` output. Empty for regression."""
    outputs: list[str]
    """The names of the graph's outputs."""


def export_model(model: Model, output_path: Path, options: Options) -> ExportResult:
    """Write `model` to `output_path` as one ONNX graph."""
    with write_atomically(output_path) as stream:
        content, graph_inputs = to_onnx(model.saved)
        stream.write(content)

    for notice in generate_sharing_notices(model.saved):
        options.notify(notice)
    return ExportResult(
        file=str(output_path),
        bytes=len(content),
        inputs=graph_inputs,
        classes=list(model.saved.target.classes),
        outputs=list_outputs(model.saved),
    )


def build_export_view(result: ExportResult) -> View:
    """Build the output of `ens export`, which lists the graph's inputs and outputs."""
    rows = [
        [graph_input.name, graph_input.type, graph_input.value] for graph_input in result.inputs
    ]
    input_description = "Each input has the shape [rows], and a missing double is NaN."
    blocks: list[Block] = [
        Table(["input", "type", "value"], rows, text_columns=(0, 1, 2)),
        Note(f"{input_description} {_describe_outputs(result)}"),
        Note(f"Saved {result.file} ({format_file_size(result.bytes)}).", tone="strong"),
    ]
    records = [graph_input.model_dump() for graph_input in result.inputs]
    return View(blocks=blocks, data=result.model_dump(), records=records)


def _describe_outputs(result: ExportResult) -> str:
    if result.classes:
        class_order = format_list(result.classes, max_items=20)
        return f"The outputs are `prediction`, and `probabilities` in the order {class_order}."
    if "low" in result.outputs:
        return "The outputs are `prediction`, and its interval from `low` to `high`."
    return "The output is `prediction`."

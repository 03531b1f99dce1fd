"""`ens predict`: streaming of a saved model's predictions to CSV."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

from ensemblecli.errors import EnsError
from ensemblecli.files import write_atomically
from ensemblecli.serving.model import Model, load_model
from ensemblecli.serving.output import OutputLayout, iter_output_batches
from ensemblecli.spec.schema import ReadOptions
from ensemblecli.store.csv_writer import format_escape_notice, write_csv
lazy from ensemblecli.store.protection import protect_inputs


def write_predictions(
    model_path: Path,
    data_path: str,
    output: Path | BinaryIO,
    layout: OutputLayout,
    read_options: ReadOptions,
    trusted_names: Sequence[str],
    notify: Callable[[str], None],
) -> None:
    """Predict the table at `data_path` and write CSV to `output`, one batch of rows at a time."""
    model = load_model(model_path, trusted_names)
    if isinstance(output, Path) and output.exists():
        protect_inputs(output, model_path, data_path)
        _protect_training_table(output, model)

    target = model.saved.target
    if target.unit:
        notify(f"The predictions of {target.name!r} are in {target.unit}.")

    escaped_count = 0
    with write_atomically(output) if isinstance(output, Path) else nullcontext(output) as stream:
        batches = iter_output_batches(model.engine, data_path, read_options, layout, notify)
        for batch_index, (columns, _) in enumerate(batches):
            escaped_count += write_csv(stream, columns, header=batch_index == 0)
    if escaped_count:
        notify(format_escape_notice(escaped_count))


def _protect_training_table(output_path: Path, model: Model) -> None:
    """Raise if `output_path` has the name and size of a file that `model` was trained on."""
    training_file_size = model.saved.training_files.get(output_path.name)
    if training_file_size == output_path.stat().st_size:
        raise EnsError(f"{output_path} is this model's training table. Write to another file.")

"""Writing of a view to the step summary file of GitHub Actions."""

from pathlib import Path

from ensemblecli.files import translate_write_errors
from ensemblecli.render.formats import format_markdown_block
from ensemblecli.render.view import Block, Note, View

MAX_SUMMARY_BYTES = 1024 * 1024
"""GitHub's size limit. It discards a larger summary entirely."""
_TRUNCATION_NOTE = Note("Some tables were too long for this summary. The step's log has them.")


def append_step_summary(path: Path, view: View) -> None:
    """Append the view to `path` as Markdown, omitting its largest blocks to fit the size limit."""
    chunks = [_encode_block(block) for block in view.list_blocks_with_notices()]
    with translate_write_errors(path), path.open("ab") as stream:
        used_bytes = stream.tell() if stream.seekable() else 0
        stream.writelines(_drop_largest_chunks(chunks, MAX_SUMMARY_BYTES - used_bytes))


def _encode_block(block: Block) -> bytes:
    return format_markdown_block(block).encode(errors="backslashreplace")


def _drop_largest_chunks(chunks: list[bytes], max_bytes: int) -> list[bytes]:
    """Return the chunks that fit in `max_bytes`, followed by a note if any were dropped."""
    if sum(map(len, chunks)) <= max_bytes:
        return chunks

    note = _encode_block(_TRUNCATION_NOTE)
    if len(note) > max_bytes:
        return []

    remaining_chunks = list(chunks)
    while sum(map(len, remaining_chunks)) + len(note) > max_bytes:
        remaining_chunks.remove(max(remaining_chunks, key=len))
    return [*remaining_chunks, note]

"""The `ens cache` command."""

from typing import Annotated

import typer

from ensemblecli.cli import options
from ensemblecli.cli.console import print_view
from ensemblecli.render.view import Note, View
lazy from ensemblecli.execution import cache

EXAMPLES = options.format_examples("ens cache", "ens cache --clear")


def handle_command(
    clear: Annotated[bool, typer.Option("--clear", help="Delete every cached prediction.")] = False,
    output_format: options.Format = options.DEFAULT_FORMAT,
) -> None:
    """Show the cache's directory and size, or clear it. ENS_CACHE_DIR sets the directory."""
    if clear:
        cache.evict_entries(0)
    print_view(_build_cache_view(), output_format)


def _build_cache_view() -> View:
    entry_sizes = [file_stat.st_size for _, file_stat in cache.list_entries()]
    used_bytes = sum(entry_sizes)
    directory = str(cache.get_cache_directory())
    limit_bytes = cache.get_size_limit()

    summary = (
        f"{len(entry_sizes):,} predictions, "
        f"{used_bytes / 1e6:,.1f} of {limit_bytes / 1e6:,.0f} MB, in {directory}"
    )
    record = {
        "folder": directory,
        "entries": len(entry_sizes),
        "bytes": used_bytes,
        "limit_bytes": limit_bytes,
    }
    return View(blocks=[Note(summary)], data=record, records=[record])

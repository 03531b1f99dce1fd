"""Messages between a program and its command server, over the server's standard streams."""

import pickle
from dataclasses import dataclass
from typing import IO, Any

IDLE_TIMEOUT_SECONDS = 600
"""A server exits after this long without a call, which frees its memory."""
_LENGTH_BYTES = 8


@dataclass(frozen=True)
class Call:
    """A call for the server to make, with the state of the caller that can affect it."""

    directory: str
    environment: dict[str, str]
    import_path: list[str]
    payload: bytes
    """The pickled function and arguments. They can only be loaded under `import_path`."""


@dataclass(frozen=True)
class Callback:
    """The server's request for the caller to run one of its handlers, and to send the result."""

    name: str
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class Completion:
    """The end of a call."""

    payload: bytes
    """The pickled return value or exception."""
    is_error: bool
    is_reusable: bool
    """Whether the server can take another call."""


def send_message(stream: IO[bytes], message: object) -> None:
    """Write `message` to `stream`, after its length."""
    content = pickle.dumps(message)
    stream.write(len(content).to_bytes(_LENGTH_BYTES))
    stream.write(content)
    stream.flush()


def receive_message(stream: IO[bytes]) -> Any:
    """Read one message. Raise EOFError if the other process has ended."""
    length = int.from_bytes(stream.read(_LENGTH_BYTES))
    content = stream.read(length)
    if not length or len(content) < length:
        raise EOFError
    return pickle.loads(content)

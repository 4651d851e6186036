"""The bytes of a file, a pipe or standard input, and the errors met in decoding them."""

import importlib
import io
import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

from steadfit.errors import InputError, suggestion

# Below this size a copy costs under a millisecond, and leaves no mapping to close.
MAP_FROM_BYTES = 1 << 20


@dataclass(frozen=True)
class Source:
    """An input's bytes. `path` is set when the file is mapped and can be opened again."""

    name: str
    data: bytes | mmap.mmap
    path: Path | None = None

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()

    def open(self) -> BinaryIO:
        return self.path.open("rb") if self.path else io.BytesIO(self.data)

    def count(self, byte: bytes, span: slice) -> int:
        """How often a byte occurs in a span. Reading in blocks keeps a mapping out of memory."""
        with self.open() as stream:
            stream.seek(span.start)
            starts = range(span.start, span.stop, MAP_FROM_BYTES)
            return sum(
                stream.read(min(MAP_FROM_BYTES, span.stop - at)).count(byte) for at in starts
            )


def load(path: str | os.PathLike[str]) -> Source:
    """Return the contents of `path`, or of standard input for "-"."""
    name = os.fspath(path)
    if name == "-":
        return Source("standard input", sys.stdin.buffer.read())
    file = Path(os.path.expanduser(name))
    try:
        with file.open("rb") as stream:
            if os.fstat(stream.fileno()).st_size < MAP_FROM_BYTES:
                return Source(name, stream.read())
            return Source(name, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ), file)
    except FileNotFoundError:
        near = suggestion(file.name, (other.name for other in file.parent.glob("*")))
        raise InputError(f"{name}: no such file.{near or ' Check the path.'}") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}. Give the path of a readable file.") from None


def damaged(kind: str, cause: object) -> InputError:
    """Return the error for a file that breaks the rules of its format."""
    return InputError(f"not a readable {kind} file ({cause}). Copy or export it again.")


def require_points(kind: str, claimed: int, held: int) -> None:
    """Refuse a file that holds fewer points than its header claims."""
    if held < claimed:
        raise damaged(kind, f"it is cut short: the header claims {claimed} points, not {held}")


@contextmanager
def decoding(kind: str) -> Iterator[None]:
    """Turn whatever a decoder raises on a damaged file into an InputError."""
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in a Rust decoder is not an Exception.
        raise damaged(kind, str(error).partition("\n")[0] or type(error).__name__) from error


def cloud_extra(module: str) -> ModuleType:
    """Import a module of the `clouds` extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError("this format needs an extra: pip install 'steadfit[clouds]'") from None

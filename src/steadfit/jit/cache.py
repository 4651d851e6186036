"""Compiled kernels on disk: one checksummed file each, named after everything that shaped it.

Numba's own cache misses edits to callees, has no lock and trusts damaged files. Here a changed
kernel has another name, a file appears whole or not at all, and a bad one is compiled again.
"""

import contextlib
import hashlib
import os
import secrets
import sys
from pathlib import Path

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _folders() -> list[Path]:
    """Where kernels are looked for; they are saved in the first that can be written."""
    if chosen := os.environ.get("STEADFIT_CACHE_DIR"):
        return [Path(chosen)]
    home = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    personal = Path(home or os.path.expanduser("~/.cache")) / "steadfit"
    beside_code = Path(__file__).parent / "__pycache__" / "kernels"
    return [beside_code, personal] if personal.is_absolute() else [beside_code]


def _draft(folder: Path, name: str) -> Path:
    return folder / f"{name}.{secrets.token_hex(8)}"  # containers may share process numbers


def writable_folder() -> Path | None:
    """The folder that new kernels go in, made if need be; None if there is none."""
    for folder in _folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            probe = _draft(folder, "probe")  # os.access calls any folder writable on Windows
            probe.touch()
            probe.unlink()
            return folder
    return None


def load(name: str) -> bytes | None:
    """The kernel saved under this name, if there is a sound copy."""
    for folder in _folders():
        with contextlib.suppress(OSError):
            content = (folder / name).read_bytes()
            checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return payload
    return None


def save(name: str, payload: bytes) -> None:
    """Keep a kernel for later processes. With no writable folder they compile it again."""
    folder = writable_folder()
    if folder is None:
        return
    draft = _draft(folder, name)
    try:
        draft.write_bytes(hashlib.sha256(payload).digest() + payload)
        draft.replace(folder / name)
    except OSError:  # such as a full disk
        with contextlib.suppress(OSError):
            draft.unlink()

"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from pathlib import Path

from survscore.errors import SurvscoreError

PathLike = str | os.PathLike[str]


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise SurvscoreError(f"path must be the name of a file, not {path!r:.60}.")
    return Path(path)


def write_atomically(path: PathLike, content: bytes) -> Path:
    """An interrupted write leaves any earlier file as it was. A finished one keeps its mode."""
    target = as_path(path)
    real = target.resolve()
    scratch = real.parent / f".survscore-{secrets.token_hex(8)}"
    try:
        with scratch.open("xb") as file:
            if real.is_file():
                shutil.copymode(real, scratch)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(real)
    except OSError as error:
        raise SurvscoreError(f"Cannot write '{target}': {error.strerror or error}.") from error
    finally:
        if scratch.exists():
            scratch.unlink()
    return target

"""Writing a file whole or not at all."""

import os
import secrets
from pathlib import Path

from survscore.errors import SurvscoreError

PathLike = str | os.PathLike[str]


def write_atomically(path: PathLike, content: bytes) -> Path:
    """An interrupted write leaves any earlier file as it was."""
    target = Path(path)
    real = target.resolve()
    scratch = real.parent / f".survscore-{secrets.token_hex(8)}"
    try:
        with scratch.open("xb") as file:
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

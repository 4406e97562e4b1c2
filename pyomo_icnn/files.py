"""Writing files."""

import os
import uuid
from pathlib import Path

from .errors import Error


def write_file(path: str | os.PathLike[str], content: bytes) -> None:
    """Write atomically: after a failure, what was at `path` is still there."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    scratch = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with scratch.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        raise Error(f"Cannot write '{path}': {error.strerror}. Choose another path.") from error
    finally:
        if scratch.exists():
            scratch.unlink()

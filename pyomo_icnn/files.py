"""Writing files."""

import os
import shutil
import stat
import uuid
from contextlib import suppress
from io import RawIOBase
from pathlib import Path

from .errors import Error


def write_file(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a file. After a failure, what was at `path` is still there.

    A file that exists keeps its permissions, its owner and its links. It is replaced in one step
    where that keeps them all, and is otherwise written in place.

    Args:
        path: Where to write. A symbolic link is followed.
        content: What to write.

    Raises:
        Error: If the file is read-only, or cannot be written for another reason.
    """
    try:
        target = Path(os.path.expanduser(path))
        if not target.exists():
            _replace(target, content, old=None)
        elif not target.is_file():  # a pipe or a device
            target.write_bytes(content)
        else:
            with target.open("r+b", buffering=0) as file:  # fails on a read-only file
                old = os.fstat(file.fileno())
            if old.st_nlink == 1 and not _has_access_list(target):
                with suppress(PermissionError):  # the folder is read-only, or the owner is someone else
                    return _replace(target, content, old)
            with target.open("r+b", buffering=0) as file:
                _overwrite(file, content)
    except (OSError, ValueError, TypeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Error(f"Cannot write '{path}': {cause}. Choose another path.") from error


def _replace(path: Path, content: bytes, old: os.stat_result | None) -> None:
    """Write a scratch file beside the target, never more open than it, and rename that."""
    target = Path(os.path.realpath(path))
    if target.is_symlink():
        raise OSError("its symbolic links form a loop")
    scratch = target.with_name(f".{uuid.uuid4().hex}.tmp")
    mode = 0o666 if old is None else old.st_mode & stat.S_IRWXU
    try:
        with open(scratch, "xb", buffering=0, opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old is not None:
                new = os.fstat(file.fileno())
                if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
                    os.chown(scratch, old.st_uid, old.st_gid)
                if _has_access_list(scratch):
                    raise PermissionError("the folder would share it with more people")
                shutil.copystat(target, scratch)
            _fill(file, content)
        scratch.replace(target)
    finally:
        with suppress(OSError):
            scratch.unlink()


def _overwrite(file: RawIOBase, content: bytes) -> None:
    before = file.readall()
    try:
        _fill(file, content)
    except BaseException:
        _fill(file, before)
        raise


def _fill(file: RawIOBase, content: bytes) -> None:
    file.seek(0)
    rest = memoryview(content)
    while rest:
        rest = rest[file.write(rest) :]
    file.truncate()
    os.fsync(file.fileno())


def _has_access_list(path: Path) -> bool:
    try:
        return "system.posix_acl_access" in os.listxattr(path)
    except (AttributeError, OSError):  # the system or the file system has none
        return False

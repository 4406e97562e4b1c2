"""Saving over a file keeps who may read it, its links and, after a failure, its content."""

import os
import stat
import struct
import sys

import pytest

import pyomo_icnn as icnn
from pyomo_icnn import analysis
from pyomo_icnn.files import write_file
from tests.networks import ABS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's permissions")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "net.onnx").write_bytes(b"the old content")
    return tmp_path / "net.onnx"


def mode(file):
    return stat.S_IMODE(os.stat(file).st_mode)


@pytest.mark.parametrize("permissions", [0o600, 0o640, 0o666, 0o755], ids=oct)
def test_permissions_are_kept_and_never_exceeded(path, permissions, monkeypatch):
    path.chmod(permissions)
    seen, real_open, real_fsync = [], os.open, os.fsync

    def spy_open(*arguments):
        seen.append(mode(descriptor := real_open(*arguments)))
        return descriptor

    compressed = analysis.compress(ABS, -1, 1)
    monkeypatch.setattr(os, "open", spy_open)
    monkeypatch.setattr(
        os, "fsync", lambda descriptor: seen.append(mode(descriptor)) or real_fsync(descriptor)
    )
    compressed.save(path)
    assert len(seen) == 2 and not any(bits & ~permissions for bits in seen)
    assert mode(path) == permissions and icnn.load(path)([-0.5]).item() == 0.5


def test_a_new_file_has_the_usual_permissions(path):
    write_file(path.with_name("new"), b"new")
    assert mode(path.with_name("new")) == mode(path)


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_links_stay_links(path, link):
    link(path, other := path.with_name("other"))
    write_file(other, b"new")
    assert path.read_bytes() == b"new" and path.samefile(other)


@pytest.mark.parametrize("linked", [False, True])
def test_a_failure_leaves_the_old_content(path, linked, monkeypatch):
    def full_disk(descriptor):
        monkeypatch.undo()
        raise OSError(28, "No space left on device")

    if linked:
        os.link(path, path.with_name("other"))
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(icnn.Error, match="No space left"):
        write_file(path, b"new")
    assert path.read_bytes() == b"the old content" and len(os.listdir(path.parent)) == 1 + linked


def test_a_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_file(pipe, b"new")
        assert reader.read() == b"new" and pipe.is_fifo()


def test_a_read_only_file_or_the_owner_is_respected(path):
    if os.geteuid():
        path.chmod(0o444)
        with pytest.raises(icnn.Error, match="Permission denied"):
            write_file(path, b"new")
    else:  # root may write anything
        os.chown(path, 1234, 5678)
        write_file(path, b"new")
        assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


@pytest.mark.parametrize("kind", ["access", "default"])
def test_access_lists_are_neither_lost_nor_gained(path, kind):
    entries = [(1, 7, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)]  # user 1234 may read
    access_list = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path if kind == "access" else path.parent, f"system.posix_acl_{kind}", access_list)
    except OSError:
        pytest.skip("the file system has no access lists")
    before = os.listxattr(path), mode(path)
    write_file(path, b"new")
    assert (os.listxattr(path), mode(path)) == before and path.read_bytes() == b"new"


def test_bad_paths(path):
    (loop := path.with_name("loop")).symlink_to(loop)
    for bad in (loop, path / "below", path.parent, "a\0b", "x" * 300, None):
        with pytest.raises(icnn.Error, match="Cannot write"):
            write_file(bad, b"new")

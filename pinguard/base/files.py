"""Reading, writing and removing files, and spelling their paths.

A read has a limit, takes regular files alone, and fails with `Unreadable`. A write leaves the whole file or none.
"""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterable, Iterator

from pinguard.base.errors import Missing, Unreadable
from pinguard.base.folders import SIDECAR

MAX_TEXT = 1 << 20
_CHUNK = 1 << 18
_LONG_AGO = 946684800  # the year 2000
_DAY = 86400
_READ = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY  # opening a FIFO must not wait for a writer


def open_regular(path: str) -> tuple[int, os.stat_result]:
    """A descriptor for the regular file at `path`, and its status."""
    try:
        descriptor = os.open(path, _READ)
    except (OSError, ValueError) as error:
        raise (Missing if isinstance(error, FileNotFoundError) else Unreadable)(cause(error)) from None
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        raise Unreadable("it is a folder" if stat.S_ISDIR(status.st_mode) else "it is not a regular file")
    return descriptor, status


def too_large(limit: int) -> Unreadable:
    return Unreadable(f"it is larger than the limit of {limit >> 10} KiB")


def read_bytes(path: str, limit: int = MAX_TEXT) -> bytes:
    descriptor, status = open_regular(path)
    try:
        with open(descriptor, "rb") as stream:
            if status.st_size > limit:
                raise too_large(limit)
            return stream.read(status.st_size)
    except OSError as error:
        raise Unreadable(cause(error)) from None


def chunks(path: str) -> Iterator[bytes]:
    """The content of a file of any size, piece by piece. Raises `Unreadable`."""
    descriptor, status = open_regular(path)
    try:
        while chunk := os.read(descriptor, min(status.st_size + 1, _CHUNK)):
            yield chunk
            if len(chunk) == status.st_size < _CHUNK:  # one more byte was asked for, so that was all
                break
    except OSError as error:
        raise Unreadable(cause(error)) from None
    finally:
        os.close(descriptor)


def read_listing(path: str, missing_ok: bool = False) -> str:
    """The text of a file of paths that a build tool or pinguard wrote.

    The file may be large. It is decoded as file names are, so that each path keeps its bytes.
    """
    try:
        return os.fsdecode(read_bytes(path, 1 << 30))
    except Unreadable:
        if missing_ok:
            return ""
        raise


def temporary_in(folder: str) -> str:
    return os.path.join(folder, f".pinguard-{os.urandom(6).hex()}.tmp")


def temporary_beside(path: str) -> str:
    return temporary_in(os.path.dirname(path))


def hidden_beside(path: str, ending: str) -> str:
    """dir/.k.o.ENDING for dir/k.o."""
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name}{ending}")


def edited_copy(path: str, digest: str) -> str:
    """The path for a copy of a generated file that has this digest, and that someone may have edited.

    The copy is a hidden file, so that no glob of the build finds it.
    """
    return hidden_beside(path, ".edited-" + digest[:8])


def write_new(path: str, data: bytes | Iterable[bytes], mode: int | None = None) -> None:
    """Writes a file that must not exist yet. If the write fails, no part of the file is left."""
    stream = open(path, "xb")  # noqa: SIM115
    try:
        with stream:
            stream.writelines([data] if isinstance(data, (bytes, bytearray, memoryview)) else data)
        if mode is not None:
            os.chmod(path, stat.S_IMODE(mode))
    except BaseException as error:
        remove(path)
        if isinstance(error, OSError):
            error.filename = path
        raise


def write_atomic(path: str, data: bytes | Iterable[bytes], mode: int | None = None) -> None:
    """Writes a temporary file, and renames it to `path`.

    Rewriting in place would crash processes that map the file, and corrupt ccache's hard links.
    """
    temporary = temporary_beside(path)
    try:
        write_new(temporary, data, mode)
        os.replace(temporary, path)
    except BaseException as error:
        if os.path.lexists(temporary):
            remove(temporary)
        if isinstance(error, OSError):
            error.filename, error.filename2 = path, None
        raise


def write_if_changed(path: str, data: bytes, mode: int | None = None) -> None:
    try:
        if read_bytes(path, len(data)) == data:
            return
    except Unreadable:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    write_atomic(path, data, mode)


def backdate(path: str, place: int = 0) -> None:
    """Makes the file older than anything that is built.

    Of two backdated files, the one with the higher `place` is the newer. A step also backdates an input that it
    writes itself, since Ninja repeats a step that read a file newer than its start.
    """
    os.utime(path, (_LONG_AGO + place, _LONG_AGO + place))


def is_backdated(path: str) -> bool:
    return 0 <= os.path.getmtime(path) - _LONG_AGO < _DAY


def is_special(path: str) -> bool:
    """Whether `path` is a device, a FIFO, a socket or a folder, or a link to one. No step writes such an output."""
    return os.path.exists(path) and not os.path.isfile(path)


def remove(path: str) -> None:
    """Removes a regular file, or a link to one or to nothing. Anything else is left alone."""
    try:
        if not is_special(path):
            os.unlink(path)
    except FileNotFoundError:
        pass


def remove_with_sidecar(path: str) -> None:
    remove(path)
    remove(path + SIDECAR)


def remove_tree(path: str) -> None:
    """Removes a file or a folder of pinguard's own."""
    if is_real_folder(path):
        import shutil  # late, because every compile and every load imports this module

        shutil.rmtree(path, ignore_errors=True)
    else:
        remove(path)


def list_folder(path: str) -> list[str]:
    try:
        return sorted(os.listdir(path))
    except (OSError, ValueError):  # the latter for a name with a NUL in it
        return []


def is_real_folder(path: str) -> bool:
    """A folder itself, and not a link to one."""
    return os.path.isdir(path) and not os.path.islink(path)


def is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def is_script(path: str) -> bool:
    try:
        with open(path, "rb") as stream:
            return stream.read(2) == b"#!"
    except OSError:
        return False


def is_under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def folded(path: str) -> str:
    """The absolute `path` without "." and "..". A ".." after a link stays, since the link's target can change."""
    kept = ""
    for part in path.split("/"):
        if part == ".." and not kept.endswith("/..") and is_real_folder(kept):
            kept = kept.rpartition("/")[0]
        elif part not in ("", "."):
            kept = f"{kept}/{part}"
    return kept or "/"


def absolute(path: str) -> str:
    """Like os.path.abspath, except that it keeps "link/..". Without those two parts, the path may name another file."""
    return folded(os.fspath(path) if os.path.isabs(path) else os.path.join(os.getcwd(), path))


def with_real_folder(path: str) -> str:
    """`path` with the links in its folder resolved. The file itself may be a link, or missing."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def shown(path: str) -> str:
    """`path` as a message gives it: relative, where it lies below the current folder."""
    try:
        here = os.getcwd()
    except OSError:
        return path
    return os.path.relpath(path, here) if here != "/" and is_under(path, here) else path


def cause(error: Exception) -> str:
    return (getattr(error, "strerror", None) or str(error)).lower()


def told(error: Exception) -> str:
    """Any error as one line for the user."""
    path = getattr(error, "filename", None)
    if isinstance(path, (str, bytes)):
        is_full = getattr(error, "errno", 0) in (errno.ENOSPC, errno.EDQUOT)
        return f"{shown(os.fsdecode(path))}: {cause(error)}" + ("; make room there, and try again" if is_full else "")
    if type(error) is FileNotFoundError:  # only os.getcwd raises it without a name
        return "the current folder no longer exists; change to one that does"
    return str(error)

"""The one place where bytes become text. File names do not come here: `os.fsdecode` keeps their bytes."""

import codecs
import json

from pinguard.base import files
from pinguard.base.errors import Unreadable


def verbatim(data: bytes, errors: str) -> str:
    """Decodes `data` without its byte order mark, and leaves the line ends as they are."""
    return data.decode(json.detect_encoding(data), errors)


def with_plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decode(data: bytes) -> str:
    return with_plain_newlines(verbatim(data, "replace"))


def encode_like(original: bytes, text: str) -> bytes:
    """Encodes `text` in the encoding of `original`. This undoes `verbatim(original, "surrogateescape")`."""
    if original.startswith(codecs.BOM_UTF16_BE):  # the codec "utf-16" writes this machine's byte order
        return codecs.BOM_UTF16_BE + text.encode("utf-16-be")
    return text.encode(json.detect_encoding(original), "surrogateescape")


def read(path: str, limit: int = files.MAX_TEXT) -> str:
    return decode(files.read_bytes(path, limit))


def read_or_empty(path: str, limit: int = files.MAX_TEXT) -> str:
    """The text of a file that need not exist. Empty if it cannot be read."""
    try:
        return read(path, limit)
    except Unreadable:
        return ""


def assignments(text: str) -> dict[str, str]:
    """The KEY=value lines of `text`, as a shell would read the simple ones. The last of a key wins."""
    values = {}
    for line in text.split("\n"):
        key, equals, value = line.strip().removeprefix("export ").partition("=")
        if not equals or key.startswith("#"):
            continue
        value = value.strip()
        if value[:1] in ("'", '"') and value[0] in value[1:]:
            value = value[1 : value.index(value[0], 1)]
        else:
            value = value.replace("\t", " ").partition(" #")[0].strip()
        values[key.strip()] = value
    return values

"""FILE.pinguard.json: stamps for a file that has no room for them, bound to its bytes."""

import json

from pinguard.stamps.stamp import FORMAT, Stamp, from_dict, load_json
from pinguard.stamps.view import View
from pinguard.values.errors import ChangedSinceStamped, Unreadable

MAX_SIZE = 32 << 20


def _sha256(view: View) -> str:
    from pinguard.system.digest import sha256_of  # late: it loads OpenSSL, and most binaries have no sidecar

    return sha256_of(view.chunks())


def render(stamps: list[Stamp], view: View) -> bytes:
    data = {"format": FORMAT, "sha256": _sha256(view), "stamps": [stamp.to_dict() for stamp in stamps]}
    return (json.dumps(data, sort_keys=True, indent=1) + "\n").encode()


def parse(text: bytes, view: View) -> tuple[Stamp, ...]:
    data = load_json(text, "sidecar")
    if not isinstance(data.get("stamps"), list) or not isinstance(data.get("sha256"), str):
        raise Unreadable("its sidecar is damaged: a field is missing or has the wrong type")
    if data["sha256"].lower() != _sha256(view):
        raise ChangedSinceStamped("its sidecar belongs to other bytes: the file changed after it was stamped")
    return tuple(map(from_dict, data["stamps"]))

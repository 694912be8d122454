"""The stamp and its JSON form. docs/stamp-format.md is the specification."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from pinguard.stamps import facts
from pinguard.values.errors import Unreadable
from pinguard.values.identity import Identity, is_commit

FORMAT = 1
_DETAILS = ("edited", "alias", "innerversion", "timestamp")


class Stamp(NamedTuple):
    """What one build step was run with."""

    platforms: tuple[str, ...]
    artifact: str
    features: tuple[str, ...]
    pins: tuple[tuple[str, Identity], ...]
    flags: tuple[str, ...] | None = None  # None: not a compile
    waived: tuple[tuple[str, str], ...] = ()  # code and subject
    project: str = ""
    # Which of the project's own files the step read, and a digest of each. Many are spread over several stamps.
    sources: frozenset[tuple[str, str]] | None = None
    untraced: facts.Facts = frozenset()  # what else must hold of those files, though no tool listed them
    chips: tuple[str, ...] = ()  # the families of the device images that it wrote, by their headers

    @property
    def generator(self) -> str:
        """The generator that the step ran, if any. Such a stamp holds that pin alone."""
        return next((name for name, identity in self.pins if identity.ran), "")

    def without_sources(self) -> Stamp:
        return self._replace(project="", sources=None, untraced=frozenset())

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = {
            "format": FORMAT,
            "platforms": list(self.platforms),
            "artifact": self.artifact,
            "features": list(self.features),
            "pins": {name: identity_to_dict(identity) for name, identity in self.pins},
        }
        if self.flags is not None:
            data["flags"] = list(self.flags)
        if self.chips:
            data["chips"] = list(self.chips)
        if self.waived:
            data["waived"] = [{"code": code, "subject": subject} for code, subject in self.waived]
        if self.project:
            data["project"] = self.project
        if self.sources is not None:
            data["sources"] = dict(sorted(self.sources))
        if self.untraced:
            data["untraced"] = facts.grouped(sorted(self.untraced))
        return data

    def encode(self) -> str:
        return json.dumps(self.to_dict(), sort_keys=True, separators=(",", ":"))


def identity_to_dict(identity: Identity) -> dict[str, Any]:
    value_key = "commit" if is_commit(identity.value) else "version"
    return {value_key if key == "value" else key: value for key, value in identity._asdict().items() if value}


def load_json(data: bytes, what: str) -> dict[str, Any]:
    """The object in `data`, which must be of a format that this version reads."""
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        raise Unreadable(f"its {what} is damaged: not JSON") from None
    return _of_known_format(value, what)


def _of_known_format(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict) or type(value.get("format")) is not int or value["format"] < 1:
        raise Unreadable(f"its {what} is damaged: no format number")
    if value["format"] > FORMAT:
        raise Unreadable(
            f"its {what} has format {value['format']}, newer than this pinguard reads ({FORMAT}); upgrade pinguard"
        )
    return value


def _typed(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError
    return value


def _strings(value: Any) -> tuple[str, ...]:
    return tuple(_typed(item, str) for item in _typed(value, list))


def _identity(data: Any) -> Identity:
    value_key = "commit" if "commit" in _typed(data, dict) else "version"
    texts = [_typed(data.get(key, ""), str) for key in (value_key, *_DETAILS)]
    return Identity._make([*texts, _typed(data.get("ran", False), bool)])


def _facts(data: Any) -> facts.Facts:
    for places in _typed(data, dict).values():
        for said in _typed(places, dict).values():
            "".join(_typed(said, list))  # raises unless all are strings
    return facts.flat(data)


def from_dict(value: Any) -> Stamp:
    data = _of_known_format(value, "stamp")
    try:
        stamp = Stamp(
            _strings(data["platforms"]),
            _typed(data["artifact"], str),
            _strings(data["features"]),
            tuple(sorted((name, _identity(pin)) for name, pin in _typed(data["pins"], dict).items())),
            _strings(data["flags"]) if "flags" in data else None,
            tuple(
                (_typed(item["code"], str), _typed(item["subject"], str))
                for item in _typed(data.get("waived", []), list)
            ),
            _typed(data.get("project", ""), str),
            frozenset(_typed(data["sources"], dict).items()) if "sources" in data else None,
            _facts(data["untraced"]) if "untraced" in data else frozenset(),
            _strings(data.get("chips", [])),
        )
    except (KeyError, TypeError):
        raise Unreadable("its stamp is damaged: a field is missing or has the wrong type") from None
    if not stamp.platforms:
        raise Unreadable("its stamp is damaged: it names no platform")
    return stamp


def decode(data: bytes) -> Stamp:
    return from_dict(load_json(data, "stamp"))

"""deny, for a version or a build of it that is known to be bad; and unsupported, for a target that may not be used."""

from collections.abc import Iterator, Mapping

from pinguard.base.fields import Field
from pinguard.base.identity import Identity
from pinguard.base.targets import Target
from pinguard.pins.kinds import KNOWN
from pinguard.pins.kinds.kind import Kind
from pinguard.pins.rules.action import Action, Breach


class Deny(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        field.table(("pin", "version", "build"))
        self.pin = field["pin"].choice(pins, "pin")
        self.kind = pins[self.pin]
        self.builds = field["build"].strings() if "build" in field else ()
        if self.builds and "build" not in self.kind.matches:
            raise field["build"].error(
                f"only {', '.join(name for name, kind in KNOWN.items() if 'build' in kind.matches)} has builds"
            )
        self.versions = self.kind.read(field["version"]) if "version" in field or not self.builds else ()

    def on_identity(self, identity: Identity) -> Iterator[Breach]:
        denied = self.kind.is_among(identity, self.versions) if self.versions else True
        if denied is False:
            return
        found = f"{self.pin} {identity.describe('build' if self.builds else 'release')}"
        fix = f"use another {'build' if self.builds else 'version'} of {self.pin}, and rebuild"
        if self.builds and not identity.build:
            yield Breach(f"{found} does not say which build it is", fix, certain=False)
        elif not identity.is_build(self.builds):
            return
        elif denied is None:
            yield Breach(f"{found} cannot be ordered against {' or '.join(self.versions)}", fix, certain=False)
        else:
            yield Breach(found, fix)


class Unsupported(Action):
    def __init__(self, field: Field, pins: Mapping[str, Kind]) -> None:
        if field.value is not True:
            raise field.error("must be true")

    def on_target(self, target: Target) -> Iterator[Breach]:
        yield Breach(f"{target} is unsupported", "choose another platform, or turn the feature off")

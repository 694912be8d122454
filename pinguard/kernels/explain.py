"""Saying why a cache has no kernel for a command, by the entry that comes nearest."""

from __future__ import annotations

from pinguard.kernels.entries import read_manifest
from pinguard.kernels.folder import MANIFEST, Folder
from pinguard.kernels.key import Key
from pinguard.system import files
from pinguard.values.findings import first_few


def _some(words: list[str]) -> str:
    return first_few([word.partition("\n")[0] for word in words]) or "nothing"


def another_key(folder: Folder, key: Key) -> str:
    """For a key that has no manifest. This reads them all, so it is only for an error."""
    manifests = (read_manifest(folder, name) for name in files.list_folder(folder.path) if name.endswith(MANIFEST))
    namesakes = [one.words for one in manifests if one and one.name == key.name]
    if not namesakes:
        return f"it has no kernel called {key.name} from this version of pinguard"
    nearest = min(namesakes, key=lambda words: len(set(words) ^ set(key.words)))
    ours, theirs = [one for one in key.words if one not in nearest], [one for one in nearest if one not in key.words]
    if not (ours or theirs):
        return "its nearest entry has the same options in another order"
    return f"this command has {_some(ours)} where its nearest entry has {_some(theirs)}"

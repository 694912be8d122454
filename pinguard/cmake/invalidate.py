"""Dropping now, from outside CMake, what the next build would drop."""

import os

from pinguard.cmake import cache, cachefile, compilers, outputs
from pinguard.cmake import config as configs
from pinguard.cmake import survey as surveys
from pinguard.cmake.folder import Folder
from pinguard.cmake.removal import Removal
from pinguard.system import files
from pinguard.values.errors import PinguardError, Unreadable


def _outputs(removal: Removal, survey: surveys.Survey) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Those of ours that are stale; and those together with all that would be rejected. Each has its reasons."""
    made = [mark for path, mark in removal.made.items() if removal.is_ours(path)]
    stale = dict(outputs.stale(made, survey))
    return stale, {**dict(outputs.condemned(made, survey)), **stale}


def invalidate(build_dir: str, dry_run: bool = False) -> list[str]:
    """One line for each cause and each removal; none if nothing is stale."""
    folder = Folder(build_dir)
    config = configs.load(folder)
    path = os.path.join(folder.build_dir, cachefile.NAME)
    try:
        text = files.read_listing(path)
    except Unreadable as error:
        raise PinguardError(f"cannot read {files.shown(path)}: {error}; run cmake on the folder first") from None
    entries = cachefile.parse(text)
    ledger = cache.ledger_in(entries)
    if ledger is None:
        raise PinguardError(f"{build_dir} was not configured by pinguard; run cmake on it first")

    survey = surveys.take(config)
    now = cache.snapshot(survey.toolchain.baselines.values())
    moves = cache.moves(ledger.toolchain, now)
    removal = Removal(folder)
    stale, rejected = _outputs(removal, survey)
    mine = cache.users(entries, ledger, config.cache, is_new=False)
    dropped = (
        cache.stale(entries, mine, cache.OldToolkit(ledger.toolchain, now, config.project)) if moves or stale else []
    )
    checks = compilers.checks(folder.build_dir) if compilers.come_with(moves) else []
    if not dry_run and (rejected or dropped or checks):
        folder.request_configure()
        for output in rejected:
            removal.remove(output, says=False)
        if dropped:
            files.write_atomic(path, os.fsencode(cachefile.without(text, dropped)), os.stat(path).st_mode)
        if checks:
            compilers.drop_checks(folder.build_dir)

    verb = "would remove" if dry_run else "removed"
    actions = [f"{verb} {files.shown(output)}" for output in (*sorted(rejected), *checks)]
    actions += [f"{verb} the cache entry {name}" for name in dropped]
    causes = dict.fromkeys((*moves.values(), *(reason for reasons in rejected.values() for reason in reasons)))
    return [*causes, *actions] if actions else []

"""Merging runs that were made elsewhere. All is checked before anything is written."""

import gzip
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock

from bnclib import outputs
from bnclib.errors import BncError, InputError
from bnclib.experiments.protocols import PROTOCOLS
from bnclib.files import write_atomically
from bnclib.runs import store
from bnclib.runs.folders import Finder, require_top
from bnclib.runs.store import Run
from bnclib.runs.validate import validate


def _files(run: Run, compact: bool) -> list[str]:
    """The files to copy. The book bundles few trajectories, and fewer weights."""
    s, names = run.settings, [store.TABLE, store.FINAL]
    if not compact:
        names += [store.TRAJECTORY, store.STATE, store.SOURCE, *run.kept.values()]
    elif s.formal and s.seed in PROTOCOLS[s.protocol].seeds:
        names.append(store.TRAJECTORY)
        if s.K == 97 and s.protocol in ("fig1", "dense"):
            names.append(store.WEIGHTS)
    return list(filter(run.file, names))


def _is_in_the_way(run: Run, target: Path) -> str | None:
    """A folder with no record may hold only copies, as a killed import leaves them."""
    there = Run(target, run.record, run.settings)
    for path in store.own_paths(target, run.kept):
        name = path.name.removesuffix(".gz")
        try:
            is_a_copy = path.is_file() and not path.is_symlink()
            is_a_copy = is_a_copy and there.read(name) == run.read(name)
        except store.DamagedRun:
            is_a_copy = False
        try:
            outputs.check(path, ours=is_a_copy)
        except InputError as error:
            return str(error)
    return None


def _conflict(run: Run, target: Path) -> str | None:
    made_by = [run.record, *run.record.get("earlier", [])]
    if run.settings.formal and False in [part["code"].get("clean") for part in made_by]:
        fault = "is formal, but was trained from modified source"
        return f"{run.folder}: {fault}. Commit the changes and train it again."
    there = store.read_run(target)
    if there is None:
        return _is_in_the_way(run, target)
    if keys := run.settings.differences(there.settings):
        remedy = "Give these runs a folder of their own, such as variations/NAME."
        return f'{target}: holds a run with another "{keys[0]}". {remedy}'
    if not there.finished:
        return f"{target}: holds an unfinished run. Finish or delete it first."
    ours, theirs = run.record["files"], there.record["files"]
    if any(ours[name] != theirs[name] for name in ours.keys() & theirs.keys()):
        return f"{target}: holds other results for this run."
    return None


def _target(run: Run, source: Path, root: Path) -> Path:
    """Where `root` has this run already, or else the place that it had in `source`."""
    place = run.folder.relative_to(source)
    study = Path(*place.parts[:2]) if place.parts[0] == "variations" else Path()
    there = Finder(root / study)(run.settings)
    return there.folder if there else root / place


def _copy(run: Run, target: Path, compact: bool, undo: ExitStack) -> str:
    """Add the files that the target lacks, and say what that came to."""
    before = store.read_run(target)
    there = before or Run(target, run.record, run.settings)
    lacking = [name for name in _files(run, compact) if not there.file(name)]
    for name in lacking:
        path, content = there.home / name, run.read(name)
        was_packed = str(run.file(name)).endswith(".gz")
        if was_packed or (compact and name in (store.TABLE, store.FINAL)):
            path, content = Path(f"{path}.gz"), gzip.compress(content, mtime=0)
        undo.callback(path.unlink, missing_ok=True)
        write_atomically(path, content)
    if before and not lacking:
        return "already there"
    if not before:
        undo.callback((target / store.RECORD).unlink, missing_ok=True)
    # The record goes last, as in training. It may learn of further kept weights.
    files = there.record["files"] | run.record["files"]
    store.write_record(there.home, there.record | {"files": files})
    return "given their missing files" if before else f"imported as {run.state}"


def merge(source: Path, root: Path, compact: bool = False) -> Counter[str]:
    """Copy the finished runs of `source` into `root`, all or none, and count them."""
    outputs.check_folder(root)
    require_top(root)
    report = validate(source)
    if not report.runs and not report.faults:
        remedy = "Name a runs folder, such as the --output of bnc train."
        raise InputError(f"{source}: holds no runs. {remedy}")
    finished = [run for run in report.runs if run.finished]
    targets = [_target(run, source, root) for run in finished]
    problems = report.faults + list(filter(None, map(_conflict, finished, targets)))
    if len(problems) > 10:
        problems[10:] = [f"And {len(problems) - 10} more."]
    if problems:
        problems.append(f"Nothing was imported; {root} is as it was.")
        raise BncError("\n".join(problems))

    done = Counter({"unfinished and left out": len(report.runs) - len(finished)})
    with FileLock(root / store.LOCK), ExitStack() as undo:
        for run, target in zip(finished, targets, strict=True):
            done[_copy(run, target, compact, undo)] += 1
        undo.pop_all()
    return +done

"""The jobs that a grid needs. Whatever would overwrite a run is refused here."""

import sys
from dataclasses import replace
from pathlib import Path

from bnclib import outputs
from bnclib.errors import InputError
from bnclib.experiments.grid import Grid, path_of, segment
from bnclib.experiments.settings import Settings
from bnclib.files import PAPER_DATA
from bnclib.runs import store
from bnclib.runs.folders import Finder, readable, require_top
from bnclib.runs.replacing import aside
from bnclib.runs.store import Run, read_run
from bnclib.training.fast import has_twin
from bnclib.training.job import MAY_DIFFER, Job

RETRAINED = ".retrained"  # for a second dense run, where the stored one has no weights


def refuse_if_taken(job: Job) -> None:
    """Asked when planning, and again under the lock, as another command may act."""
    run, folder = job.run, job.folder
    begun = read_run(job.workplace) if job.replaces else None
    if begun and begun.settings.epochs > run.epochs:
        fault = f"{folder} is on its way to {begun.settings.epochs:,} epochs"
        raise InputError(f"{fault}. Finish that, or delete {begun.folder}.")
    found = read_run(folder)
    if not found or found.settings == run:
        return
    if job.replaces and _goes_on_from(run, found):
        return
    key = run.differences(found.settings)[0]
    there, here = (each.named.get(key) for each in (found.settings, run))
    remedy = "choose another folder"
    if _goes_on_from(run, found) and run.can_be_extended:
        remedy = f"go on with --extend (in a notebook, extend = True), or {remedy}"
    fault = f'{folder} holds a run whose "{key}" is {there!s:.40}, not {here!s:.40}'
    raise InputError(f"{fault}. Nothing was changed; {remedy}.")


def _goes_on_from(run: Settings, stored: Run) -> bool:
    is_shorter = stored.settings.epochs < run.epochs
    return is_shorter and not run.differences(stored.settings, MAY_DIFFER)


def _can_start(stored: Run, dense: Settings) -> bool:
    """A formal dense run has the same weights as an exploratory one."""
    return not dense.differences(stored.settings, ignore=["formal"])


def _refuse_if_not_kept(job: Job, done: Run | None) -> None:
    """Weights can be kept only of epochs that are still to come."""
    folders = filter(None, (job.workplace, job.shorter))
    found = [done] if done else list(filter(None, map(read_run, folders)))
    reached = done.settings.epochs if done else job.reached()
    kept = [epoch for run in found for epoch in run.kept_epochs]
    gone = [e for e in job.run.keep_weights if e <= reached and e not in kept]
    if gone and reached and found[0].state != "failed":
        raise InputError(
            f"{found[0].folder} has passed epoch {gone[0]:,} without keeping its "
            'weights. Leave that out of "keep_weights", or train into another folder.'
        )


class _Plan:
    def __init__(self, root: Path, plain: bool) -> None:
        self.root, self.plain, self.find = root, plain, Finder(root)
        self.jobs: dict[Settings, Job] = {}
        self.folders: dict[Path, Settings] = {}  # those that the grid's runs will have
        self.reused: list[tuple[Run, Settings]] = []

    def add(self, job: Job) -> None:
        refuse_if_taken(job)
        outputs.check_folder(job.folder)
        paths = store.own_paths(job.folder, job.run.keep_weights)
        there = [path for path in paths if path.exists() or path.is_symlink()]
        for path in there:  # a run's record is written first, so its files have one
            outputs.check(path, ours=paths[0].is_file())
        self.folders[job.folder] = job.run
        plain = self.plain or not has_twin(job.run)
        self.jobs.setdefault(job.run, replace(job, plain=plain))

    def free_folder(self, run: Settings, folder: Path) -> Path:
        """This folder, or one inside it that names what sets the run apart."""
        found = read_run(folder)
        other = found.settings if found else self.folders.get(folder, run)
        keys = run.differences(other)
        if not keys:
            return folder
        inner = segment(keys[0], run.named.get(keys[0]))
        return self.free_folder(run, folder / inner)

    def dense_start(self, dense: Settings) -> tuple[Path, str]:
        """Where a dense run's weights will be, and where they come from."""
        near = [run for run in self.find.near(dense) if _can_start(run, dense)]
        if dense in self.jobs and not near:
            return self.jobs[dense].folder, "stored"
        if not near:
            bundled = read_run(PAPER_DATA / path_of(dense))
            if bundled and bundled.has_weights and _can_start(bundled, dense):
                return bundled.folder, "bundled"
            folder = self.free_folder(dense, self.root / path_of(dense))
            job, source = Job(dense, folder), "stored"
        elif near[0].has_weights or near[0].state in ("running", "failed"):
            job, source = Job(near[0].settings, near[0].folder), "stored"
        else:
            folder = self.root / RETRAINED / near[0].folder.relative_to(self.root)
            job, source = Job(near[0].settings, folder), "retrained"
        if not job.is_done():
            self.add(job)
        return job.folder, source

    def extension(self, job: Job, has_begun: bool) -> Job:
        """The job, going on from the longest stored run with which it would begin."""
        run = job.run
        shorter = [each for each in self.find.near(run) if _goes_on_from(run, each)]
        if not shorter:
            return job
        old = max(shorter, key=lambda each: (each.finished, each.settings.epochs))
        if not run.can_be_extended:
            why = "its rates or its records depend on epochs"
            raise InputError(f"{old.folder} cannot be extended: {why}.")
        if not old.finished:
            raise InputError(f"{old.folder} is unfinished. Finish its epochs first.")
        self.reused.append((old, run))
        if has_begun or segment("epochs", run.epochs) in job.folder.parts:
            return replace(job, shorter=old.folder)
        names_its_epochs = segment("epochs", old.settings.epochs) in old.folder.parts
        if old.settings.formal or names_its_epochs:  # then both stay
            folder = aside(job.folder, run.epochs)
            return replace(job, folder=folder, shorter=old.folder)
        return replace(job, folder=old.folder, shorter=old.folder)

    def ask(self, run: Settings, folder: Path, extend: bool, beside: bool) -> None:
        found = self.find(run)
        if found:
            self.reused.append((found, run))
        job = Job(run, found.folder if found else folder)
        if found and found.counts:
            _refuse_if_not_kept(job, found)
            return
        if found and found.finished:  # an earlier release resumed it wrongly
            job = replace(job, shorter=found.folder)
        elif extend:
            job = self.extension(job, has_begun=found is not None)
        there = read_run(folder)
        needs_extend = there and _goes_on_from(run, there) and run.can_be_extended
        if beside and not (found or job.shorter or needs_extend):
            job = replace(job, folder=self.free_folder(run, folder))
        if run.rank and not (job.folder / store.CHECKPOINT).exists():
            start, source = self.dense_start(run.dense_start())
            job = replace(job, start=start, start_source=source)
        self.add(job)
        _refuse_if_not_kept(job, None)

    def check_classes(self) -> None:
        """Try each of the user's classes, and hold it against its stored runs."""
        new = [run for run in self.jobs if run.source]
        reused = {old.folder: (old, run) for old, run in self.reused if run.source}
        if not (new or reused):
            return
        from bnclib.training.jobs.machine import tuned
        from bnclib.training.own import contract, first_step

        trials = {
            (r.architecture, r.source_sha256, r.K, r.arguments, r.has_two_rates): r
            for r in new
        }
        notes: list[str] = []
        for run in trials.values():
            with tuned("cpu"):
                notes += contract.check(run)
            home = (self.root / path_of(run)).parents[1]  # of all the class's runs
            peers = readable(home)  # a new seed must be like the nearest of them
            if peers:
                peer = min(peers, key=lambda each: len(run.differences(each.settings)))
                reused[peer.folder] = peer, run
            if not home.exists() and any(home.parent.glob(f"{run.architecture}-*")):
                changed = f"{run.architecture}'s source has changed"
                notes.append(f"{changed}, so its runs start anew. The old ones stay.")
        for stored, run in reused.values():
            with tuned("cpu"):
                first_step.refuse_if_changed(stored, run)
        for note in dict.fromkeys(notes):
            print(note, file=sys.stderr)


def plan(
    grid: Grid,
    root: Path,
    plain: bool = False,
    extend: bool = False,
    beside: bool = False,
) -> list[Job]:
    """The unfinished runs of a grid, each after the dense start that it needs.

    With `beside`, a run whose folder holds another goes into one inside it.
    """
    outputs.check_folder(root)
    require_top(root)
    work = _Plan(root, plain)
    for path, run in grid.items():
        work.ask(run, root / path, extend, beside)
    work.check_classes()
    jobs = list(work.jobs.values())
    if again := sum(bool(job.shorter) and not job.reached() for job in jobs):
        why = f"{again} run(s) have no state to go on from exactly"
        print(f"{why}, so they train again from epoch 0.", file=sys.stderr)
    return jobs

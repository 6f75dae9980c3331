"""Training a stored run again, to see whether its records are what the code gives.

Training is chaotic: a rounding error can grow until the numbers have nothing in common.
So where the records differ, twins are trained from weights that are nudged by a little
more than rounding. A difference counts only if it is far beyond every twin's.
"""

import os
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.torch
import torch

from bnclib.errors import InputError
from bnclib.experiments.grid import path_of
from bnclib.experiments.settings import Settings
from bnclib.files import PAPER_DATA, PROJECT
from bnclib.networks.source import find
from bnclib.networks.weights import Tensors
from bnclib.runs.folders import Finder
from bnclib.runs.store import RECORD, TABLE, Run, read_run
from bnclib.training.fast import has_twin
from bnclib.training.job import Job
from bnclib.training.jobs import machine
from bnclib.training.jobs.work import trainer_for
from bnclib.training.own import contract
from bnclib.training.records import Records
from bnclib.training.start import starting_weights

# These move smoothly with the weights, so they show the smallest differences.
SMOOTH = ["train_loss", "test_loss"]
SMOOTH += ["classifier_participation_rank", "embedding_participation_rank"]
# These jump when one pair or one frequency changes places.
STEPPED = ("_accuracy", "_cyclic_score", "_variance", "_alignment", "_locking")
ROUNDING = 3e-4  # a smaller relative difference needs no explanation
NUDGE, TWINS, MARGIN, JUMP = 1e-5, 3, 10, 0.05


@dataclass
class Replication:
    """`table` has each record's `difference`, and how much of it rounding `allowed`."""

    table: pd.DataFrame

    def _first(self, limit: "float | pd.Series") -> int | None:
        epochs = self.table["epoch"][~(self.table["difference"] <= limit)]
        return int(epochs.iloc[0]) if len(epochs) else None

    @property
    def agrees(self) -> bool:
        """Whether rounding can explain every difference."""
        return self._first(self.table["allowed"]) is None

    @property
    def parts_at(self) -> int | None:
        """The first epoch at which the two differ by more than rounding itself."""
        return self._first(ROUNDING)

    def __str__(self) -> str:
        rows, wrong = self.table.set_index("epoch"), self._first(self.table["allowed"])
        if wrong is not None:
            row = rows.loc[wrong]
            return (
                f"It does not agree. At epoch {wrong:,}, {row['column']} is "
                f"{row['retrained']:.6g}, and the stored run has {row['stored']:.6g}. "
                "That is more than rounding explains."
            )
        span = f"{len(rows)} records, up to epoch {rows.index[-1]:,}"
        largest = f"The largest relative difference is {rows['difference'].max():.2g}."
        if self.parts_at is None:
            return f"It agrees, in all {span}. {largest}"
        text = (
            f"It agrees as far as rounding lets it, in {span}. The two part at epoch "
            f"{self.parts_at:,}, as a twin with other rounding does. {largest}"
        )
        if blind := list(rows.index[rows["allowed"] > 0.1]):
            text += f" From epoch {blind[0]:,} on, only large errors would show."
        return text


def _with_its_class(stored: Run, network: type | str | None) -> Settings:
    """The classes of the bundled runs are the book's own, so they need no naming."""
    run = stored.settings
    if network and not run.source_sha256:
        raise InputError(f"{stored!r} is of our own model, and takes no network.")
    if not run.source_sha256:
        return run
    sources = [find(network)] if network else []
    if not network and stored.folder.resolve().is_relative_to(PAPER_DATA):
        for file in PROJECT.glob("notebooks/*.py"):
            if f"class {run.architecture}(" in file.read_text("utf-8"):
                sources.append(find(f"{file}:{run.architecture}"))
        sources = [each for each in sources if each.sha256 == run.source_sha256]
    if not sources:
        why = "a run's code is never executed, so this one needs its class"
        raise InputError(f"{why}. Give --network FILE.py:{run.architecture}.")
    if sources[0].sha256 != run.source_sha256:
        warnings.warn("This is not the source that the run trained.", stacklevel=3)
    return replace(run, source=sources[0])


def _start(stored: Run) -> Tensors:
    """The first weights. S1 and S2 need those of the very dense run that they used."""
    run = stored.settings
    if not run.rank:
        return starting_weights(run)
    wanted = stored.record.get("start", {}).get("weights_sha256")
    dense = run.dense_start()
    folders = stored.folder.resolve().parents
    roots = [folder.parent for folder in folders if folder.name == run.protocol]
    for root in [*roots, *(root / ".retrained" for root in roots), PAPER_DATA]:
        for each in Finder(root).near(dense):
            for name in each.kept.values():  # it may have been extended since
                if each.record["files"][name] == wanted and each.file(name):
                    weights = safetensors.torch.load(each.verified(name))
                    return starting_weights(run, weights)
    raise InputError(
        "it starts from a dense run's last weights, which are not stored, and which "
        f"rounding would not give again. Replicate that run instead: {path_of(dense)}."
    )


def _retrained(
    job: Job, start: Tensors, epochs: list[int], nudge: float = 0, seed: int = 0
) -> pd.DataFrame:
    records, generator = Records(job.run), torch.Generator().manual_seed(seed)
    with machine.tuned("cpu"):
        trainer = trainer_for([job], [start], "cpu")
        for W in trainer.parameters():
            W.detach().mul_(1 + nudge * torch.randn(W.shape, generator=generator))
        with trainer.stepping() as step:
            for epoch, steps in zip(epochs, np.diff([0, *epochs]), strict=True):
                for _ in range(steps):
                    step()
                (snapshot,) = trainer.snapshots(last=epoch == job.run.epochs)
                if not np.isfinite(snapshot["train_loss"]):
                    break
                records.record(epoch, snapshot)
    return pd.DataFrame(records.rows).set_index("epoch").reindex(epochs)


def _differences(one: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """Relative ones. A loss near zero counts by its distance, and so does a share."""
    shares = [n for n in one.columns.intersection(other.columns) if n.endswith(STEPPED)]
    one, other = (each[SMOOTH + shares].astype(float) for each in (one, other))
    gaps = (one - other).abs().mask(one.isna() != other.isna(), np.inf).fillna(0)
    gaps[SMOOTH] /= other[SMOOTH].abs().clip(lower=0.01).fillna(1)
    gaps[shares] = (gaps[shares] - JUMP).clip(lower=0)
    return gaps


def _folder(path: Path) -> Path:
    """`paper_data` means the bundled runs, also outside a clone."""
    is_bundled = path.parts[:1] == (PAPER_DATA.name,) and not path.exists()
    return PROJECT / path if is_bundled else path.expanduser()


def replicate(
    run: "Run | str | os.PathLike[str]",
    epochs: int | None = None,
    network: type | str | None = None,
) -> Replication:
    """Train a run again from its settings, up to `epochs`, and compare the records.

    `network` is its class, if it has one. Nothing is written. The result has `agrees`,
    `parts_at` and a `table`, and prints as a report.
    """
    stored = run if isinstance(run, Run) else read_run(_folder(Path(run)))
    if stored is None:
        raise InputError(f"{run}: is not a run. Name the folder that holds {RECORD}.")
    if not stored.finished:
        raise InputError(f"{stored.folder}: has not finished, so it has no records.")
    stored.verified(TABLE)
    theirs = stored.table.set_index("epoch").loc[:epochs]
    if theirs.empty or theirs.index[-1] == 0:
        raise InputError(
            f"{stored!r} has no record after its start within those epochs."
        )
    settings = _with_its_class(stored, network)
    if settings.source:
        with machine.tuned("cpu"):
            list(contract.check(settings))
    is_plain = stored.record.get("step") == "plain" or not has_twin(settings)
    job, start = Job(settings, stored.folder, is_plain), _start(stored)

    ours = _retrained(job, start, list(theirs.index))
    gaps = _differences(ours, theirs)
    table = pd.DataFrame({"difference": gaps.max(axis=1), "allowed": ROUNDING})
    for seed in range(TWINS):  # one twin may happen to stay close
        if Replication(table.reset_index()).agrees:
            break
        twin = _retrained(job, start, list(theirs.index), NUDGE, seed)
        grown = _differences(twin, ours).max(axis=1).cummax()
        grown = grown.replace(np.inf, np.nan).ffill()  # the twin may diverge
        table["allowed"] = np.fmax(table["allowed"], MARGIN * grown)
    table["column"] = gaps.idxmax(axis=1)
    for name, records in (("stored", theirs), ("retrained", ours)):
        table[name] = [records.loc[cell] for cell in table["column"].items()]
    return Replication(table.reset_index())

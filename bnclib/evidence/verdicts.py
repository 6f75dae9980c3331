"""The audit: the paper's claims and those beside the notebooks, on a runs folder."""

import os
import re
import runpy
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from fnmatch import fnmatch
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from bnclib.errors import InputError, suggest
from bnclib.evidence.claim import COUNT, Claim, among, defaults, describe
from bnclib.evidence.paper import CLAIMS, thresholds
from bnclib.evidence.trials import tally
from bnclib.experiments.grid import path_of
from bnclib.experiments.paper import was_seen
from bnclib.experiments.protocols import PROTOCOLS
from bnclib.experiments.settings import settings
from bnclib.files import PAPER_DATA, PROJECT, data_folder, project
from bnclib.runs import alike, events
from bnclib.runs.folders import studies
from bnclib.runs.load import Runs, load_runs
from bnclib.runs.store import Run

MAIN_K = 97  # one seed at several moduli is not independent evidence, so tables use one
PAPER_PROTOCOLS = [name for name in PROTOCOLS if name != "smoke"]
Entry = dict[str, Any]  # a claim with its `cells`, as the audit's JSON has it


def entry(about: Mapping[str, Any], judged: pd.DataFrame) -> Entry:
    """One claim's rows from `Claim.judge`, in the audit's form."""
    found = {"key": about["claim"], "origin": "ours", "source": "our own question"}
    for name in ("claim", "rule", "planned", "source", "second_rule"):
        if not pd.isna(about.get(name)):
            found[name] = about[name]
    if not pd.isna(about.get("source")):
        found["origin"] = "paper"
    cells = []
    for row in judged[judged["n"] > 0].to_dict("records"):
        cell = {name: row[name] for name in ("architecture", "K", *COUNT)}
        if row["variant"]:
            cell["variant"] = row["variant"]
        enough = min(row["n"], thresholds.fewest_seeds)
        if "second_rule" in found and row["second"]["n"] >= enough:
            cell["second"] = row["second"]
        cells.append(cell)
    return found | {"cells": cells}


def _judge(
    claims: Mapping[str, Claim], name: str, runs: list[Run], changed: dict[str, Any]
) -> list[Entry]:
    """The claims of one protocol or study."""
    found = []
    for key, claim in claims.items():
        own = among(changed, claim.thresholds)
        try:
            judged = claim.judge(runs, **own)
        except alike.UnknownSetting:  # the runs lack an arm of this claim
            judged = claim.judge([])
        found.append(
            entry(describe(claim, own), judged) | {"key": key, "protocol": name}
        )
    return found


def _claims_beside_notebooks(root: Path) -> dict[str, dict[str, Claim]]:
    """By study and key, from each file among the notebooks that defines `CLAIMS`.

    Such a file is executed, so one that lies in a runs folder is passed over.
    """
    files = {path.name: path for path in (PROJECT / "notebooks").glob("*.py")}
    holds_runs = any((project() / name).is_dir() for name in (*PROTOCOLS, "variations"))
    for path in (project() / "notebooks").glob("*.py"):
        if not holds_runs and not path.resolve().is_relative_to(root.resolve()):
            files[path.name] = path

    claims: dict[str, dict[str, Claim]] = {}
    for path in sorted(files.values()):
        if re.search(rb"^CLAIMS *[=:]", path.read_bytes(), re.MULTILINE):
            sys.path.insert(0, str(path.parent))  # it may import its neighbours
            try:
                for study, found in runpy.run_path(str(path))["CLAIMS"].items():
                    claims[study] = claims.get(study, {}) | found
            except Exception as error:
                raise InputError(
                    f"{path}: expected CLAIMS = {{study: {{key: Claim}}}}, "
                    f"and met {error!r:.200}."
                ) from error
            finally:
                sys.path.remove(str(path.parent))
    return claims


def _judge_studies(
    names: Iterable[str],
    load: Callable[[str], Runs],
    root: Path,
    changed: dict[str, Any],
) -> list[Entry]:
    found = []
    for pattern, claims in _claims_beside_notebooks(root).items():
        runs = [run for name in names if fnmatch(name, pattern) for run in load(name)]
        found += _judge(claims, pattern, runs, changed)
    return [claim for claim in found if claim["cells"]]


def judge_interventions(runs: Mapping[str, Runs]) -> list[Entry]:
    """The verdicts on our own studies, from each study's runs by its name.

    They have the form of the audit's `claims`. The rules lie beside the notebooks.
    """
    return _judge_studies(runs, lambda name: runs[name], PAPER_DATA, {})


def _formal(protocol: str, runs: list[Run], changed: dict[str, Any]) -> list[Entry]:
    """A cell for each model and modulus of the paper, even one that has no runs."""
    grid = PROTOCOLS[protocol]
    claims = _judge(CLAIMS[protocol], protocol, runs, changed)
    shares = among(changed, defaults(tally))
    for claim in claims:
        judged = {(cell["architecture"], cell["K"]): cell for cell in claim["cells"]}
        claim["cells"] = []
        for model in product(grid.architectures, grid.moduli):
            empty = {"architecture": model[0], "K": model[1], "seeds": {}} | tally([])
            cell = judged.get(model, empty)
            met = cell["seeds"]
            seen = {seed for seed in met if was_seen(settings(protocol, *model, seed))}
            new = met.keys() - seen
            cell["first_seeds"] = tally([met[seed] for seed in seen], **shares)
            cell["new_seeds"] = tally([met[seed] for seed in new], **shares)
            claim["cells"].append(cell)
    return claims


def _exploratory(
    protocol: str, runs: list[Run], changed: dict[str, Any]
) -> list[Entry]:
    """The same rules on each variant, named by how it departs from the paper."""
    variants = defaultdict(list)
    for run, variant in zip(runs, alike.variants(runs), strict=True):
        variants[variant].append(run)
    claims = _judge(CLAIMS[protocol], protocol, [], changed)
    for variant, group in variants.items():
        judged = _judge(CLAIMS[protocol], protocol, group, changed)
        for claim, part in zip(claims, judged, strict=True):
            claim["cells"] += [cell | {"variant": variant} for cell in part["cells"]]
    return [claim for claim in claims if claim["cells"]]


def _flags(run: Run) -> list[str]:
    """What a reader should know of a run before counting it."""
    found = []
    if not events.is_sound(run):
        found.append("failed" if run.state == "failed" else "degenerate")
    if "inexact" in run.record:
        found.append("inexact, so left out")
    start = run.record.get("start", {}).get("test_accuracy", 0)
    if start < thresholds.generalised and events.reaches(run, "test_accuracy") is None:
        found.append("never generalised")
    return found


def audit(
    data: str | os.PathLike[str] | Runs | None = None, **changed: Any
) -> dict[str, Any]:
    """What `bnc audit --json` prints, for a runs folder or for loaded runs.

    `claims` is from formal runs alone. `exploratory` has the same rules for each
    variant among the others. For a folder, by default the bundled one, `interventions`
    has the claims of its studies. Keywords change thresholds: `ring_score=0.8`.
    """
    known = {
        name
        for claims in CLAIMS.values()
        for claim in claims.values()
        for name in claim.thresholds
    }
    if unknown := changed.keys() - known:
        name = min(unknown)
        raise InputError(f'no rule has a threshold "{name}". {suggest(name, known)}')
    if not isinstance(data, Runs):
        root = data_folder(data)
        found = audit(load_runs(root, protocol=PAPER_PROTOCOLS), **changed)
        folders = {path.name: path for path in [root.resolve(), *studies(root)]}
        judged = _judge_studies(
            folders, lambda name: load_runs(folders[name]), root, changed
        )
        return found | {"interventions": judged}

    formal = [run for run in data if run.settings.formal]
    others = [run for run in data if not run.settings.formal]
    claims, exploratory = [], []
    for protocol in CLAIMS:
        runs = [run for run in formal if run.settings.protocol == protocol]
        claims += _formal(protocol, runs, changed)
        runs = [run for run in others if run.settings.protocol == protocol]
        exploratory += _exploratory(protocol, runs, changed)
    return {
        "K": MAIN_K,
        "thresholds": asdict(thresholds) | changed,
        "claims": claims,
        "exploratory": exploratory,
        "flagged": [
            {"run": path_of(run.settings), "flags": flags}
            for run in formal
            if (flags := _flags(run))
        ],
        "formal_runs": len(formal),
        "exploratory_runs_left_out": len(others),
    }

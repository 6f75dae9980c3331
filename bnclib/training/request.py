"""From a parameter file to trained runs, for `bnc train` and `bnclib.train` alike."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bnclib.errors import InputError
from bnclib.experiments import parameters as keys
from bnclib.experiments.grid import Grid, expand, without
from bnclib.experiments.protocols import FIGURES, PROTOCOLS
from bnclib.experiments.values import number, whole
from bnclib.files import PROJECT
from bnclib.networks import arguments
from bnclib.networks.source import ClassSource, find
from bnclib.runs.folders import Finder
from bnclib.training.jobs.pool import train_grid

if TYPE_CHECKING:
    from bnclib.runs.load import Runs


def _of_a_class(values: dict[str, Any], folder: Path, source: ClassSource) -> Grid:
    """A user's class is always exploratory, and decides some settings itself."""
    kind, unused = source.kind, arguments.unused(source.kind)
    given = dict(values.get("arguments", {}))
    values = values | {"architectures": [source.name], "formal": False}
    for rate in arguments.of_optimizer(kind):
        if rate in unused and rate in values:  # with a default, it is an argument
            given.setdefault(rate, values.pop(rate))
    values = without(values, unused, f"{source.name} decides these for itself")
    if "eps" in values and "eps" in arguments.of_init(kind):
        raise InputError('"eps" is also an argument of the class. Rename that one.')
    return expand(
        values | {"arguments": arguments.typed(kind, given)},
        folder,
        source=source,
        source_sha256=source.sha256,
        defaults=arguments.defaults(kind, source.text),
        unused=unused,
    )


def runs_of(values: Mapping[str, Any], folder: Path = Path()) -> Grid:
    """Every run that clean parameters ask for. Their files may be in `folder`."""
    values = {key: value for key, value in values.items() if value is not None}
    if "protocol" not in values:
        raise InputError(f'"protocol" is missing. Choose from: {", ".join(PROTOCOLS)}.')
    sources = [find(network, folder) for network in values.get("network", [])]
    kinds = [source.kind for source in sources]
    arguments.refuse_unknown(kinds, values.get("arguments", {}))
    grid = {}
    if "architectures" in values or not sources:
        grid = expand(values | {"arguments": {}}, folder)
    for source in sources:
        grid |= _of_a_class(values, folder, source)
    return grid


def requested(config: Path, changes: dict[str, Any]) -> tuple[Grid, dict[str, Any]]:
    """The runs of a parameter file, or of a bundled one by name, and all its values."""
    for key in ("data", "output"):  # a file may have these, as it serves notebooks too
        if changes.get(key):
            remedy = "Name the runs folder with --output (in Python, output=)."
            raise InputError(f'"{key}" is a parameter of notebooks. {remedy}')
    bundled = PROJECT / "parameters" / f"{config}.yaml"
    if not config.is_file() and bundled.is_file():
        config = bundled
    if not (config.exists() or config.suffix):
        names = ", ".join([*FIGURES, "dense", "smoke"])
        raise InputError(f"{config}: no such file. The bundled ones include {names}.")
    values = keys.changed(keys.read(config), changes)
    return runs_of(values, config.parent), values


def how(values: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that say how to train, and change no run's settings."""
    return {key: bool(values.get(key)) for key in ("plain", "extend")}


def train(
    config: str | Path,
    output: str | Path = "runs",
    *,
    jobs: int | None = None,
    max_minutes: float | None = None,
    **parameters: Any,
) -> "Runs":
    """Train what the folder `output` lacks, and return all the runs asked for.

    `config` is a parameter file or the name of a bundled one, and `parameters` change
    it, as `--set` does. `network` may also be a class. A run that `max_minutes` left
    unfinished is not returned; the same call goes on with it.
    """
    from bnclib.runs.load import Runs

    if not isinstance(config, str | Path):
        raise InputError('name a parameter file first, as in train("fig1", seeds=1).')
    readers = {"jobs": whole(1, 10**6), "max_minutes": number(0, 10**9)}
    limits = keys.check({"jobs": jobs, "max_minutes": max_minutes}, readers)
    grid, values = requested(Path(config).expanduser(), keys.check(parameters))
    root = Path(output).expanduser()
    train_grid(grid, root, values.get("device"), **limits, **how(values))
    found = map(Finder(root), grid.values())
    return Runs(run for run in found if run and run.finished)

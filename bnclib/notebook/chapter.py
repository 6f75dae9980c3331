"""A notebook's parameters, and the runs that they name."""

import os
import shlex
from pathlib import Path
from typing import Any, NoReturn

import yaml

from bnclib import plot
from bnclib.errors import BncError, InputError
from bnclib.experiments import parameters
from bnclib.experiments.grid import AXES, Grid, expand_book
from bnclib.experiments.paper import paper_grid
from bnclib.experiments.protocols import FIGURES, PROTOCOLS
from bnclib.files import PAPER_DATA, PROJECT, data_folder, project
from bnclib.notebook import declared, reruns, show
from bnclib.notebook.export import Draw, export
from bnclib.notebook.figures import Figures
from bnclib.notebook.reruns import BUILD_FIGURES
from bnclib.runs.figure_data import FigureData, figure_data
from bnclib.runs.folders import read_runs
from bnclib.runs.load import Runs, finished_runs
from bnclib.training.jobs.pool import train_grid
from bnclib.training.request import how, runs_of

TRAINING = parameters.GRID | parameters.SETTINGS
FOR_ANY_PROTOCOL = {"architectures", "moduli", "seeds", "device", "plain"}
CHOOSE_NO_RUNS = {"data", "output", "device", "plain", "train"}
CHOICES = PROJECT / "book" / "choices.yaml"

# Papermill ends a notebook at an error of this name with no message, and reports
# success. JupyterLab stops there too.
Stop: type[Exception] = type(
    "SystemExit", (Exception,), {"_render_traceback_": lambda self: []}
)


def _set(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _differing(values: dict[str, Any], usual: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value != usual.get(key)}


class Chapter(Figures):
    """Checks the parameters and sets the plot style: `Chapter("fig2", globals())`.

    The parameters are the notebook's variables at that moment. `data` is then the runs
    folder, `output` the folder for the figures, and `values` the parameters that are
    not None. Any setting of training may be given, and `runs` and `study` use it. A
    notebook that calls neither says `settings=False`, and takes only what it declares.
    """

    def __init__(
        self, name: str, namespace: dict[str, Any], settings: bool = True
    ) -> None:
        given = reruns.given_file()
        opened = None if given else reruns.open_file(namespace)
        original = reruns.beside(f"{name}.ipynb")
        self.name, self._file = name, given or opened or original
        again = any(isinstance(value, Chapter) for value in namespace.values())
        checked = declared.checked(namespace, self._file, settings, not opened, again)
        namespace.update(checked)
        self.values = _set(checked)
        self._unread = declared.unread(namespace, self._file)
        self._given = {key: self.values[key] for key in self.values if key in TRAINING}
        self._overrides: dict[str, dict[str, Any]] = {}  # by study, as last loaded
        self._figure = name if name in FIGURES else ""

        self.data = data_folder(self.values.get("data"))
        output = os.getenv(BUILD_FIGURES) or self.values.get("output", "figures")
        self.output = Path(output).expanduser()
        is_a_copy = original.exists() and self._file.stem != name
        if is_a_copy and output == "figures":
            self.output /= self._file.stem

        needs_data = self.values.get("train") and self.values.get("protocol") != "smoke"
        if needs_data and "data" not in self.values:
            raise InputError('"train" needs "data", a folder to train into, like runs.')
        if self.values.get("device", "").startswith("cuda"):
            from bnclib.training.jobs.machine import choose_device

            choose_device(self.values["device"])
        plot.style()

    # Runs

    def _grid(self) -> Grid:
        """The runs that the parameters ask for: with no protocol, all of the book's."""
        values = {key: self.values[key] for key in self.values if key in TRAINING}
        if "protocol" in values:
            return runs_of(values)
        if others := sorted(values.keys() - FOR_ANY_PROTOCOL):
            raise InputError(
                f'"{others[0]}" needs a "protocol" to change. '
                "Set that too, with formal=false."
            )
        return expand_book(values)

    def _train(self, grid: Grid, root: Path, values: dict[str, Any]) -> None:
        arguments = {name for run in grid.values() for name, _ in run.defaults}
        if stray := sorted(arguments & self._unread):
            remedy = f'Set it as arguments = {{"{stray[0]}": …}}.'
            raise InputError(f'"{stray[0]}" is an argument of the class. {remedy}')
        if not self.values.get("train"):
            return
        device = values.get("device")
        if train_grid(grid, root, device, beside=True, **how(values))["unfinished"]:
            raise InputError("training stopped early. Run this again to go on.")

    def runs(self, *protocols: str, **filters: Any) -> Runs:
        """The finished runs that the parameters choose, trained first if `train` is on.

        A list that is None chooses all. `filters` are those of `load_runs`, and take
        the parameters' place: `seed=None` gives every seed.
        """
        given = self.values.keys() & {*parameters.SETTINGS, "network", "arguments"}
        protocol = self.values.get("protocol")
        grid = self._grid() if given or protocol or self.values.get("train") else {}
        self._train(grid, self.data, self.values)

        names = list(protocols) or [name for name in PROTOCOLS if name != "smoke"]
        if protocol:
            if protocols and protocol not in protocols:
                return Runs()
            names = [protocol]
        chosen = {field: self.values.get(key) for key, field in AXES.items()}
        if "network" in self.values:  # a user's class is known by its hash
            hashes = [run.source_sha256 for run in grid.values()]
            chosen |= {"architecture": None, "source_sha256": hashes}
        runs, _ = finished_runs(self.data, protocol=names, **chosen | filters)

        keys = given - filters.keys()
        if not keys:
            return runs
        fields = ["architecture" if key == "network" else key for key in keys]

        def choice(settings: object) -> tuple[Any, ...]:
            return tuple(getattr(settings, field) for field in fields)

        asked = set(map(choice, grid.values()))
        return Runs(run for run in runs if choice(run.settings) in asked)

    def _study(self, name: str) -> tuple[Grid, dict[str, Any], str]:
        """A study's runs, its parameters, and the command that trains it."""
        configs = [f"variations/{name}", name]
        found = [
            config
            for config in configs
            if reruns.own_or_bundled(f"parameters/{config}.yaml").exists()
        ]
        config = (found or configs)[0]
        file = f"parameters/{config}.yaml"
        is_bundled = reruns.is_bundled(file)
        path = (PROJECT if is_bundled else project()) / file
        stored = parameters.read(path)
        changes = _differing(self._given, stored)
        if config == name:
            # The notebook is given this file too, but it is meant for this study alone.
            self._given = changes
        changes = parameters.changed(changes, self._overrides.get(name, {}))
        changes = _differing(_set(changes), stored)
        values = parameters.changed(stored, changes)
        folder = self._folder() / "variations" / name
        command = reruns.train(config if is_bundled else file, changes, folder)

        # A study of a class, or of a table, is not about other networks or other K.
        own_class = stored.get("network") and "network" not in changes
        own_table = str(stored.get("task")).endswith(".csv") and "task" not in changes
        loses_class = own_class and "architectures" in changes
        if loses_class or (own_table and "moduli" in changes):
            return {}, values, command
        return runs_of(values, path.parent), values, command

    def _study_runs(self, name: str) -> Runs:
        grid, values, command = self._study(name)
        if not grid:
            why = f"These parameters would replace the class or the table of {name}."
            show.note("This study is left out", [why])
            return Runs()
        root = self.data / "variations" / name
        self._train(grid, root, values)
        asked, runs = set(grid.values()), Runs()
        if root.exists():
            seeds, moduli = {run.seed for run in asked}, {run.K for run in asked}
            found, _ = finished_runs(root, seed=seeds, K=moduli)
            runs = Runs(run for run in found if run.settings in asked)

        if len(runs) < len(grid):
            title = "Missing runs" if runs else "This study is blocked"
            lack = f"{name} lacks {len(grid) - len(runs)} of its {len(grid)} runs."
            show.note(title, [f"{lack} To train them:"], command)
        bad = [
            {
                "run": run.folder.relative_to(root).as_posix(),
                "state": run.state,
                "reason": run.record["reason"],
            }
            for run in runs
            if run.state != "complete"
        ]
        about = "failed or degenerate run(s), which count but meet no claim"
        show.table(bad, folded=f"{name}: {len(bad)} {about}")
        return runs

    def study(self, *names: str, required: bool = True, **settings: Any) -> Runs:
        """The runs of these studies in `parameters/variations`.

        The notebook's settings take the place of the files', and `settings` that of
        both: None there keeps the file's. The runs are trained first if `train` is on,
        and a note names any that are missing. If there are none at all, and they are
        `required`, the notebook ends here.
        """
        self._overrides |= dict.fromkeys(names, parameters.check(settings))
        runs = sum(map(self._study_runs, names), Runs())
        if required and not runs:
            raise Stop
        return runs

    # Findings

    def has(self, runs: Runs, what: str) -> bool:
        """Whether any of these runs is sound. If not, a note asks for `what`."""
        is_sound = bool(runs.summary["sound"].any())
        if not is_sound:
            show.note("This section is blocked", [f"It needs {what}."])
        return is_sound

    def _is_the_books(self) -> bool:
        """Whether this is a chapter of ours, on the runs that the book shows."""
        chosen = {key: self.values[key] for key in self.values.keys() - CHOOSE_NO_RUNS}
        return (
            chosen == yaml.safe_load(CHOICES.read_bytes()).get(self._file.stem)
            and self.data.resolve() == PAPER_DATA
            and reruns.is_bundled(f"notebooks/{self._file.name}")
        )

    def holds(self, condition: object) -> bool:
        """Whether to show the finding that rests on this condition.

        In our chapters, on the book's own runs, a false condition is an error.
        """
        if not condition and self._is_the_books():
            raise BncError("this finding is not true of the book's own runs.")
        return bool(condition)

    def stop(self, reason: str) -> NoReturn:
        """End the notebook here with a note, since the rest has no data."""
        show.note("The rest of this chapter is blocked", [reason])
        raise Stop

    # Commands

    def _folder(self) -> Path:
        return reruns.runs_folder(self.values.get("data"))

    def _figure_changes(self) -> dict[str, Any]:
        protocol = FIGURES[self._figure]
        axes = {key: list(getattr(PROTOCOLS[protocol], key)) for key in AXES}
        return _differing(self._given, {"protocol": protocol, "formal": True, **axes})

    def _figure_command(self) -> str:
        return reruns.train(self._figure, self._figure_changes(), self._folder())

    def rerun(self, *studies: str) -> None:
        """Show the commands that train and redraw this figure, or these studies."""
        name, folder = self._file.stem, self._folder()
        is_bundled = reruns.is_bundled(f"notebooks/{name}.ipynb")
        if studies or not self._figure:
            commands = [self._study(study)[2] for study in studies]
            changes = self._given
        else:
            commands = [self._figure_command()]
            changes = self._figure_changes()
        is_the_papers = name == self._figure and changes.keys() <= {"device"}
        if is_bundled and is_the_papers and not studies:
            paths = f"--data {shlex.quote(folder.as_posix())} --output figures/{name}"
            commands.append(f"bnc plot --figure {name} {paths}")
        else:
            commands += ["bnc init ."] if is_bundled else []
            commands.append(reruns.papermill(name, changes, folder))
        show.commands(*commands)

    # The paper's figures

    def _figure_data(self, runs: Runs) -> FigureData:
        protocol = FIGURES[self._figure]
        if self.values.setdefault("protocol", protocol) != protocol:
            raise InputError(f'"protocol" must be {protocol} in this notebook.')
        asked = list(self._grid().values())
        is_the_papers = asked == paper_grid(protocol)
        data = figure_data(self._figure, list(runs), None if is_the_papers else asked)
        if data.missing:
            for run in read_runs(self.data, protocol):
                if not run.finished and run.settings in data.missing:
                    name = run.folder.relative_to(self.data).as_posix()
                    data.notes.append(f"{name} stopped at epoch {run.record['epoch']}.")
        return data

    def paper_figure(
        self, draw: Draw, runs: Runs, caption: str, figure: str | None = None
    ) -> None:
        """Draw, show and save one of the paper's figures as `bnc plot` does.

        `figure` is which one, by default the chapter's name or its protocol's. A note
        names any runs that it lacks, and with no runs the notebook ends here.
        """
        of_protocol = {protocol: name for name, protocol in reversed(FIGURES.items())}
        by_default = self._figure or of_protocol.get(
            self.values.get("protocol", ""), ""
        )
        self._figure = figure or by_default
        if self._figure not in FIGURES:
            raise InputError(
                'say which of the paper\'s figures this is, as figure="fig2". '
                f"Choose from: {', '.join(FIGURES)}."
            )
        data, command = self._figure_data(runs), self._figure_command()
        entry = export(data, draw, self.output / self.name, command, self.name)
        if data.state == "blocked":
            lines = [entry["reason"], "To train its runs:"]
            show.note("This figure is blocked", lines, command)
            raise Stop
        files = [self.output / name for name in entry["files"]]
        rows = "points" if self._figure == "fig1" else "means"
        self._show(files[0].read_bytes(), caption, files, f"the table of {rows}")
        if data.missing and not data.is_a_study:
            show.note("Missing runs", [*data.notes, "To train them:"], command)
        elif data.notes:
            show.note("About these runs", data.notes)

"""The paper's experiments as data, and the settings of one run."""

import hashlib
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

ARCHITECTURES = ("mlp", "transformer", "lstm", "rnn")
NAMES = {"mlp": "MLP", "transformer": "Transformer", "lstm": "LSTM", "rnn": "RNN"}
WIDTHS = {"mlp": (256, 128), "transformer": (128, 512)}  # embedding_dim and hidden_dim; 128 and 128 for the rest


@dataclass(frozen=True)
class Settings:
    """Everything that decides the numbers of one run. None marks a setting that its protocol does not use."""

    protocol: str
    architecture: str
    K: int
    seed: int
    epochs: int
    lr: float
    weight_decay: float
    embedding_lr: float
    embedding_weight_decay: float
    embedding_dim: int
    hidden_dim: int
    formal: bool = True
    betas: tuple[float, float] = (0.9, 0.98)
    train_fraction: float = 0.7
    tf32: bool = False
    controls: int | None = None
    dense_epochs: int | None = None
    rank: int | None = None
    min_lr: float | None = None
    lambda_reg: float | None = None
    gate_epochs: int | None = None
    participation_weight: float | None = None
    ramp_epochs: int | None = None
    task: str = "addition"
    task_table: tuple[tuple[int, ...], ...] | None = None
    learning_rule: str = "bp"
    frozen_blocks: bool = False
    plant: str = "none"
    plant_in: str = "classifier"
    plant_frequency: int | None = None
    release_epoch: int | None = None
    nuclear_weight: float = 0.0
    source_sha256: str | None = None  # of a user's own class, whose name is then the architecture
    arguments: tuple[tuple[str, Any], ...] = ()  # that class's, by name: only those that are not at their default
    record_every: int | None = None
    # These change no number, so two runs that differ only in them are the same run.
    defaults: tuple[tuple[str, Any], ...] = field(default=(), compare=False)  # of the class's arguments
    keep_weights: tuple[int, ...] = field(default=(), compare=False)

    @property
    def named(self) -> dict[str, Any]:
        """Every setting by its name, a class's arguments among them."""
        return {key: getattr(self, key) for key in KEYS} | dict(self.defaults) | dict(self.arguments)

    @property
    def classes(self) -> int:
        return self.K - 1 if self.task == "multiplication" else self.K

    @property
    def train_size(self) -> int:
        return int(self.train_fraction * self.classes * self.classes)

    @property
    def tuned_on(self) -> bool:
        """Whether the authors chose Figure 2's settings by looking at this run."""
        return self.formal and (self.protocol, self.architecture, self.K) == ("fig2", "mlp", 97) and 1 <= self.seed <= 3

    @property
    def records(self) -> list[int]:
        """The epochs that get a row. The last always does."""
        planned = (_every(then=self.record_every) if self.record_every else PROTOCOLS[self.protocol].records)(
            self.epochs
        )
        return sorted({int(epoch) for epoch in planned if epoch <= self.epochs} | {self.epochs})

    @property
    def can_be_extended(self) -> bool:
        """Whether a longer run begins as this one does: neither its rates nor its records depend on `epochs`."""
        return self.min_lr is None and (bool(self.record_every) or PROTOCOLS[self.protocol].records is not _geometric)

    @property
    def has_frames(self) -> bool:
        return self.protocol == "fig1" or (self.protocol, self.K, self.seed) == ("fig2", 97, 1)

    @property
    def frames(self) -> list[int]:
        """The epochs at which the 2-D coordinates are kept: up to 100, closer together early on."""
        if not self.has_frames:
            return []
        records = self.records
        half = min(50, len(records))
        late = np.linspace(half - 1, len(records) - 1, 51).round().astype(int)
        return sorted({*records[:half], *(records[index] for index in late)})

    def learning_rate(self, epoch: int, embedding: bool = False) -> float:
        peak = self.embedding_lr if embedding else self.lr
        if self.min_lr is None:
            return peak
        floor = min(self.min_lr, peak)
        return floor + (peak - floor) * (1 + math.cos(math.pi * epoch / self.epochs)) / 2

    def gate(self, epoch: int) -> float:
        """The factor on the head's components after the second, in S1."""
        if self.gate_epochs is None:
            return 1.0
        return (1 + math.cos(math.pi * min(max(epoch - 1, 0) / (self.gate_epochs - 1), 1))) / 2

    def ramp(self, epoch: int) -> float:
        """The factor on the participation penalty, in S2."""
        return min(1.0, epoch / self.ramp_epochs) if self.ramp_epochs else 1.0

    def frozen(self, epoch: int) -> bool:
        """Whether this step leaves a plant as it is."""
        return self.release_epoch is None or epoch <= self.release_epoch

    def dense_start(self) -> "Settings":
        """The dense run that this S1 or S2 run starts from."""
        shared = {key: getattr(self, key) for key in SHARED_WITH_DENSE}
        return settings("dense", self.architecture, self.K, self.seed, epochs=self.dense_epochs, **shared)

    def differences(self, other: "Settings", ignore: Iterable[str] = ()) -> list[str]:
        """The names of the settings and arguments that make these two different runs."""
        ours, theirs = dict(self.arguments), dict(other.arguments)
        keys = [key for key in KEYS if getattr(self, key) != getattr(other, key)]
        keys += [key for key in ours | theirs if ours.get(key, ...) != theirs.get(key, ...)]
        return [key for key in dict.fromkeys(keys) if key not in ignore]

    def to_json(self) -> dict[str, Any]:
        """An intervention that is off is left out, so that a release without it can still read the record."""
        off = [key for key in INTERVENTIONS if getattr(self, key) == getattr(Settings, key)]
        values = vars(self) | {"arguments": dict(self.arguments), "defaults": dict(self.defaults)}
        return {key: value for key, value in values.items() if value not in (None, (), {}) and key not in off}


KEYS = [each.name for each in fields(Settings) if each.compare and each.name != "arguments"]
INTERVENTIONS = ("plant", "plant_in", "plant_frequency", "release_epoch", "nuclear_weight")
SHARED_WITH_DENSE = ("formal", "embedding_dim", "hidden_dim", "train_fraction", "tf32", "task", "task_table")


@dataclass(frozen=True)
class Protocol:
    """One experiment: its settings, when it records, and its grid."""

    values: dict[str, Any]
    records: Callable[[int], Iterable[float]]
    architectures: tuple[str, ...] = ARCHITECTURES
    moduli: tuple[int, ...] = (79, 97, 113)
    seeds: tuple[int, ...] = (1, 2, 3, 4, 5)
    lambdas: tuple[float | None, ...] = (None,)
    mlp: dict[str, int] = field(default_factory=dict)
    objective: str = "classification"  # one of core.step.OBJECTIVES


def _every(*stretches: tuple[int, int], then: int) -> Callable[[int], list[int]]:
    """Epoch 0, every `step`-th epoch up to `end` for each (step, end), and every `then`-th after that."""

    def records(epochs: int) -> list[int]:
        chosen = [0]
        for step, end in (*stretches, (then, epochs)):
            chosen += range(chosen[-1] + step, end + 1, step)
        return chosen

    return records


def _geometric(epochs: int) -> np.ndarray:
    return np.rint(np.geomspace(1, epochs, 321))


# Where a protocol gives the embedding no rate or decay of its own, it shares those of the other weights.
_SLOW_EMBEDDING = {"epochs": 10_000, "embedding_lr": 2e-4, "embedding_weight_decay": 0.0}
_LOW_RANK = {"lr": 1e-3, "min_lr": 1e-5, "weight_decay": 0.5, "dense_epochs": 10_000}
_ALIGNMENT = {"lr": 1e-3, "weight_decay": 0.4, "embedding_weight_decay": 0.0, "betas": (0.9, 0.999)}

PROTOCOLS = {
    "fig1": Protocol(
        {"epochs": 10_000, "lr": 1e-3, "weight_decay": 1.0},
        _every(then=50),
        architectures=("mlp",),
        moduli=(97,),
        seeds=(1, 111),
    ),
    "fig2": Protocol(
        {**_SLOW_EMBEDDING, "lr": 3e-3, "weight_decay": 0.4},
        _every(then=50),
        mlp={"embedding_dim": 512, "hidden_dim": 512},
    ),
    "dense": Protocol({**_SLOW_EMBEDDING, "lr": 2e-3, "weight_decay": 0.8}, _every(then=50)),
    "fig_s1": Protocol(
        {**_LOW_RANK, "epochs": 10_000, "rank": 16, "gate_epochs": 6000},
        _every((1, 20), (5, 100), (10, 500), (25, 1000), (50, 7000), then=100),
        moduli=(97,),
        lambdas=(0.01, 0.1, 0.5, 0.7, 1.0, 1.5, 2.0, 3.0),
        objective="rank_homotopy",
    ),
    "fig_s2": Protocol(
        {**_LOW_RANK, "epochs": 6000, "rank": 2, "participation_weight": 5.0, "ramp_epochs": 200},
        _every((1, 200), (5, 1000), then=25),
        objective="participation",
    ),
    "alignment": Protocol({**_ALIGNMENT, "epochs": 20_000, "controls": 16}, _geometric),
    "smoke": Protocol(
        {**_ALIGNMENT, "epochs": 2, "controls": 4},
        _geometric,
        moduli=(17,),
        seeds=(1,),
        mlp={"embedding_dim": 32, "hidden_dim": 32},
    ),
}

FIGURES = {
    "fig1": "fig1",
    "fig2": "fig2",
    "fig_s1": "fig_s1",
    "fig_s2": "fig_s2",
    "fig_s3": "alignment",
    "fig_s4": "alignment",
}


def frozen(value: Any) -> Any:
    """JSON and YAML bring lists, which can be neither hashed nor compared with tuples."""
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value


def settings(protocol: str, architecture: str, K: int, seed: int, **changed: Any) -> Settings:
    """One run of a protocol: the paper's settings, with `changed` on top."""
    definition = PROTOCOLS[protocol]
    embedding_dim, hidden_dim = WIDTHS.get(architecture, (128, 128))
    values = {"embedding_dim": embedding_dim, "hidden_dim": hidden_dim, **definition.values}
    values |= (definition.mlp if architecture == "mlp" else {}) | changed
    values.setdefault("embedding_lr", values["lr"])
    values.setdefault("embedding_weight_decay", values["weight_decay"])
    if values.get("plant", "none") != "none":
        values.setdefault("plant_frequency", 1)
    for key in ("arguments", "defaults"):
        values[key] = sorted(dict(values.get(key, ())).items())
    return Settings(protocol, architecture, K, seed, **{key: frozen(value) for key, value in values.items()})


def changes(run: Settings) -> dict[str, Any]:
    """The settings in which a run differs from the paper's run of that protocol and architecture."""
    paper = settings(run.protocol, run.architecture, run.K, run.seed, lambda_reg=run.lambda_reg)
    return {key: run.named[key] for key in run.differences(paper, ["formal"])} if run != paper else {}


def variant(run: Settings, also: Mapping[str, Any] | None = None) -> str:
    """In words, what sets an exploratory run apart from the paper's, and `also` these values."""
    values, named = changes(run) | dict(also or {}), run.named
    order = [key for key in named | values if key in values]
    changed = {
        key: values[key] for key in order if values[key] is not None or key in dict(run.defaults + run.arguments)
    }
    if table := changed.pop("task_table", None):
        changed["task"] = f"{run.task} ({hashlib.sha256(repr(table).encode()).hexdigest()[:6]})"
    if source := changed.pop("source_sha256", None):
        changed["source"] = source[:8]
    for key in ("lr", "weight_decay"):
        if key in changed and changed.get(f"embedding_{key}") == changed[key]:
            del changed[f"embedding_{key}"]
    return ", ".join(f"{key}={str(value).removesuffix('.0')}" for key, value in changed.items())


def departure(run: Settings) -> tuple[str, Any, Any] | None:
    """Where a run first leaves the paper's protocol, as (key, its value, the paper's). Seeds are free."""
    protocol = PROTOCOLS[run.protocol]
    for key, value in (("architectures", run.architecture), ("moduli", run.K), ("lambdas", run.lambda_reg)):
        if value not in getattr(protocol, key):
            return key, value, list(getattr(protocol, key))
    for key, value in changes(run).items():
        return key, value, getattr(settings(run.protocol, run.architecture, run.K, run.seed), key)
    return None


def paper_grid(protocol: str) -> list[Settings]:
    """Every run that the paper makes of a protocol."""
    grid = PROTOCOLS[protocol]
    return [
        settings(protocol, architecture, K, seed, lambda_reg=strength)
        for architecture in grid.architectures
        for K in grid.moduli
        for seed in grid.seeds
        for strength in grid.lambdas
    ]


def was_seen(run: Settings) -> bool:
    """Whether we had this run when the rules were set: the paper's seeds, and ten of the MLP in Figures 1 and 2."""
    ten = run.protocol in ("fig1", "fig2") and (run.architecture, run.K) == ("mlp", 97)
    return run.seed in PROTOCOLS[run.protocol].seeds or (ten and run.seed <= 10)


def stage(run: Settings) -> int:
    """How soon the book needs a run.

    Stage 1 gives every panel a curve, stage 2 every verdict, and stage 3 the rest of the paper's grid. Stage 4 tests
    the verdicts on new seeds.
    """
    if not was_seen(run):
        return 4
    main_lambda = run.lambda_reg in (None, 0.01, 0.5, 3.0)
    if main_lambda and (run.seed == 1 or (run.protocol, run.seed) == ("fig1", 111)):
        return 1
    return 2 if run.architecture == "mlp" or (run.K == 97 and main_lambda) else 3


def book_grid() -> list[Settings]:
    """The paper's runs and the book's further seeds, by stage, with each dense run just before those that need it."""
    order = ("fig1", "fig2", "alignment", "dense", "fig_s1", "fig_s2")
    runs = [run for protocol in order for run in paper_grid(protocol)]
    runs += [settings("fig1", "mlp", 97, seed) for seed in range(2, 50)]  # fifty, with the paper's 1 and 111
    for architecture in ARCHITECTURES:
        runs += [settings("fig2", architecture, 97, seed) for seed in range(6, 51)]
        runs += [settings("dense", architecture, 97, seed) for seed in range(6, 21)]
        runs += [settings("fig_s1", architecture, 97, seed, lambda_reg=0.5) for seed in range(6, 21)]
        for seed in (6, 7, 8):  # five seeds can settle no verdict
            runs += [settings("fig_s1", architecture, 97, seed, lambda_reg=each) for each in (0.01, 3.0)]
            runs += [settings(protocol, architecture, 97, seed) for protocol in ("fig_s2", "alignment")]

    def place(run: Settings) -> tuple[int, ...]:
        architecture, protocol = ARCHITECTURES.index(run.architecture), order.index(run.protocol)
        if stage(run) == 4:  # a seed at a time, so that stopping early leaves the architectures level
            return 4, run.seed, architecture, protocol
        return stage(run), architecture, run.K != 97, run.K, run.seed, protocol

    return sorted(runs, key=place)

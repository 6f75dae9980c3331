"""The settings of one run. Each is declared once, with its default, check and meaning.

To add one, declare it in `Settings` with `setting(..., fast=False)`, and use it in
`training/step.py`.
"""

import hashlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from bnclib.experiments import values
from bnclib.experiments.protocols import PROTOCOLS, WIDTHS, every, geometric
from bnclib.experiments.values import Reader, choice, frozen, number, whole

MAX_K = 512
HOLE = -1  # in a task's table, the label of a pair that is not in the task
EPOCHS, RATE, WEIGHT = whole(1, 10**6), number(0, 1e30), number(0, 10**6)
WIDTH, SEED = whole(4, 4096), whole(0, 2**31 - 1)


def setting(read: Reader, about: str, default: Any = MISSING, fast: bool = True) -> Any:
    """Declare a setting: `read` checks one value, and `about` is its manual's row.

    With `fast=False`, a run that changes it takes the plain step. Stored runs get the
    default, so that must be what they did.
    """
    return field(default=default, metadata={"read": read, "about": about, "fast": fast})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All that decides a run's numbers. None marks what its protocol does not use."""

    protocol: str
    architecture: str
    K: int
    seed: int
    epochs: int = setting(EPOCHS, "steps on all training pairs")
    lr: float = setting(RATE, "AdamW's rate")
    weight_decay: float = setting(WEIGHT, "AdamW's decay")
    embedding_lr: float = setting(
        RATE, "the embedding's rate. It follows `lr` where the protocol has none"
    )
    embedding_weight_decay: float = setting(WEIGHT, "its decay, likewise")
    embedding_dim: int = setting(WIDTH, "the embedding's width")
    hidden_dim: int = setting(WIDTH, "the hidden layer's width")
    formal: bool = True
    betas: tuple[float, float] = setting(
        values.beta_pair, "AdamW's pair. A list of pairs is swept", (0.9, 0.98)
    )
    eps: float = setting(number(1e-30, 1), "AdamW's ε", 1e-8)
    train_fraction: float = setting(
        values.fraction, "the share of the pairs that train", 0.7
    )
    tf32: bool = setting(values.flag, "allow TF32 on a GPU", False)
    controls: int | None = setting(
        whole(1, 1000), "shuffled controls, in `alignment`", None
    )
    dense_epochs: int | None = setting(
        EPOCHS,
        "the length of S1's and S2's dense start, which takes their widths, split and "
        "task, and keeps its own rates",
        None,
    )
    rank: int | None = setting(whole(2, MAX_K), "the head's rank, in S1 and S2", None)
    min_lr: float | None = setting(
        RATE, "the end of a cosine schedule, in S1, S2 or with `nuclear_weight`", None
    )
    lambda_reg: float | None = None
    gate_epochs: int | None = setting(
        whole(2, 10**6), "when S1's gate has closed, whatever `epochs` is", None
    )
    participation_weight: float | None = setting(WEIGHT, "S2's penalty", None)
    ramp_epochs: int | None = setting(EPOCHS, "when that has its full weight", None)
    task: str = setting(
        values.text,
        "`addition`, `subtraction`, `multiplication`, `division`, `random`, or a file",
        "addition",
    )
    task_table: tuple[tuple[int, ...], ...] | None = None
    task_order: tuple[int, ...] | None = None  # the table's classes in cyclic order
    learning_rule: str = setting(
        choice("bp", "fa", "dfa", "kp"),
        "`bp`; or for the MLP and the residual models `fa`, `dfa` or `kp`",
        "bp",
        fast=False,
    )
    frozen_blocks: bool = setting(
        values.flag, "keep a residual model's blocks as they start", False
    )
    plant: str = setting(
        choice("none", "ring", "log_ring", "shuffled_ring", "random"),
        "[what a matrix starts as](training.md#planting-a-ring-and-paying-for-rank)",
        "none",
    )
    plant_in: str = setting(
        choice("classifier", "embedding"), "`classifier` or `embedding`", "classifier"
    )
    plant_frequency: int | None = setting(
        whole(1, MAX_K), "the ring's, by default 1. Alone, it only adds columns", None
    )
    release_epoch: int | None = setting(
        whole(0, 10**6), "the plant's last frozen epoch; by default it stays so", None
    )
    nuclear_weight: float = setting(
        WEIGHT, "the price of the sum of the classifier's singular values", 0.0
    )
    source_sha256: str | None = None  # of a user's class, which names the architecture
    arguments: tuple[tuple[str, Any], ...] = ()  # the class's, where not the default
    record_every: int | None = setting(
        EPOCHS, "epochs between records, in place of the protocol's schedule", None
    )
    # The rest change no number, so runs that differ only in them are the same run.
    keep_weights: tuple[int, ...] = field(default=(), compare=False)
    defaults: tuple[tuple[str, Any], ...] = field(default=(), compare=False)
    unused: tuple[str, ...] = field(default=(), compare=False)  # by the user's class
    source: Any = field(default=None, compare=False, repr=False)  # it is never stored

    @property
    def named(self) -> dict[str, Any]:
        """Every setting by its name, with a class's arguments among them."""
        named = {key: getattr(self, key) for key in KEYS}
        if self.source_sha256:
            named |= dict.fromkeys(("embedding_dim", "hidden_dim", *self.unused))
        return named | dict(self.defaults) | dict(self.arguments)

    @property
    def classes(self) -> int:
        return self.K - 1 if self.task == "multiplication" else self.K

    @cached_property
    def holes(self) -> int:
        """How many pairs of tokens have no label."""
        if self.task == "division":
            return self.K
        return sum(row.count(HOLE) for row in self.task_table or ())

    @property
    def train_size(self) -> int:
        share, K = self.train_fraction, self.classes
        return int(share * K * K - share * self.holes)

    @property
    def has_two_rates(self) -> bool:
        """Whether the embedding has a rate or a decay of its own."""
        own = self.embedding_lr, self.embedding_weight_decay
        return own != (self.lr, self.weight_decay)

    @property
    def tuned_on(self) -> bool:
        """Whether the authors chose Figure 2's settings by looking at this run."""
        cell = (self.protocol, self.architecture, self.K)
        return self.formal and cell == ("fig2", "mlp", 97) and 1 <= self.seed <= 3

    @property
    def _schedule(self) -> Any:
        if self.record_every:
            return every(then=self.record_every)
        return PROTOCOLS[self.protocol].records

    @property
    def records(self) -> list[int]:
        """The epochs that get a row. The last always does."""
        planned = self._schedule(self.epochs)
        return sorted({int(e) for e in planned if e <= self.epochs} | {self.epochs})

    @property
    def can_be_extended(self) -> bool:
        """Whether neither its rates nor its records depend on `epochs`."""
        return self.min_lr is None and self._schedule is not geometric

    @property
    def has_frames(self) -> bool:
        """Whether it keeps the 2-D coordinates of some epochs."""
        is_the_example = (self.protocol, self.K, self.seed) == ("fig2", 97, 1)
        return self.protocol == "fig1" or is_the_example

    @property
    def frames(self) -> list[int]:
        """Those epochs: up to 100, closer together early on."""
        records = self.records
        half = min(50, len(records))
        late = np.linspace(half - 1, len(records) - 1, 51).round().astype(int)
        return sorted({*records[:half], *(records[index] for index in late)})

    def learning_rate(self, epoch: int, embedding: bool = False) -> float:
        peak = self.embedding_lr if embedding else self.lr
        if self.min_lr is None:
            return peak
        floor = min(self.min_lr, peak)
        cosine = math.cos(math.pi * epoch / self.epochs)
        return floor + (peak - floor) * (1 + cosine) / 2

    def gate(self, epoch: int) -> float:
        """The factor on the head's components after the second, in S1."""
        if self.gate_epochs is None:
            return 1.0
        progress = min(max(epoch - 1, 0) / (self.gate_epochs - 1), 1)
        return (1 + math.cos(math.pi * progress)) / 2

    def ramp(self, epoch: int) -> float:
        """The factor on the participation penalty, in S2."""
        return min(1.0, epoch / self.ramp_epochs) if self.ramp_epochs else 1.0

    def frozen(self, epoch: int) -> bool:
        """Whether this step leaves a plant as it is."""
        return self.release_epoch is None or epoch <= self.release_epoch

    def dense_start(self) -> "Settings":
        """The dense run that this S1 or S2 run starts from."""
        shared = {key: getattr(self, key) for key in SHARED_WITH_DENSE}
        shared["epochs"] = self.dense_epochs
        return settings("dense", self.architecture, self.K, self.seed, **shared)

    def differences(self, other: "Settings", ignore: Iterable[str] = ()) -> list[str]:
        """The names of the settings and arguments in which two runs differ."""
        keys = [key for key in KEYS if getattr(self, key) != getattr(other, key)]
        unshared = set(self.arguments) ^ set(other.arguments)
        keys += sorted(name for name, _ in unshared)
        return [key for key in dict.fromkeys(keys) if key not in ignore]

    def to_json(self) -> dict[str, Any]:
        """A setting at its default is left out, unless format 1 always had it."""
        stored = {}
        for each in fields(self):
            value = getattr(self, each.name)
            if each.name != "source" and (value != each.default or each.name in ALWAYS):
                is_a_mapping = each.name in ("arguments", "defaults")
                stored[each.name] = dict(value) if is_a_mapping else value
        return stored


KEYS = [f.name for f in fields(Settings) if f.compare and f.name != "arguments"]
DECLARED = {each.name: each for each in fields(Settings) if each.metadata}
READERS: dict[str, Reader] = {key: DECLARED[key].metadata["read"] for key in DECLARED}
READERS |= {"K": whole(1, 10**6), "seed": SEED}
READERS |= {"lambda_reg": WEIGHT, "formal": values.flag}
ALWAYS = (
    *("formal", "betas", "train_fraction", "tf32"),
    *("task", "learning_rule", "frozen_blocks"),
)
SHARED_WITH_DENSE = (
    *("formal", "embedding_dim", "hidden_dim", "train_fraction", "tf32"),
    *("task", "task_table", "task_order"),
)


def manual_rows() -> str:
    """The rows of the manual's table of settings."""
    return "\n".join(
        f"| `{key}` | {each.metadata['about']} |" for key, each in DECLARED.items()
    )


def settings(
    protocol: str, architecture: str, K: int, seed: int, **changed: Any
) -> Settings:
    """One run of a protocol: the paper's settings, with `changed` on top."""
    embedding_dim, hidden_dim = WIDTHS.get(architecture, (128, 128))
    run = {"embedding_dim": embedding_dim, "hidden_dim": hidden_dim}
    run |= PROTOCOLS[protocol].values
    if architecture == "mlp":
        run |= PROTOCOLS[protocol].mlp
    run |= changed
    run.setdefault("embedding_lr", run["lr"])
    run.setdefault("embedding_weight_decay", run["weight_decay"])
    if changed.get("plant", "none") != "none":
        run.setdefault("plant_frequency", 1)
    pairs = {
        key: sorted(dict(changed.get(key, ())).items())
        for key in ("arguments", "defaults")
    }
    final = {key: frozen(value) for key, value in {**run, **pairs}.items()}
    return Settings(
        protocol=protocol, architecture=architecture, K=K, seed=seed, **final
    )


def _as_in_the_paper(run: Settings) -> Settings:
    place = (run.protocol, run.architecture, run.K, run.seed)
    return settings(*place, lambda_reg=run.lambda_reg, formal=run.formal)


def changes(run: Settings) -> dict[str, Any]:
    """The settings in which a run differs from the paper's run of that model."""
    return {key: run.named[key] for key in run.differences(_as_in_the_paper(run))}


def variant(run: Settings, also: Mapping[str, Any] | None = None) -> str:
    """In words, what sets a run apart from the paper's, and `also` these values."""
    values, own = changes(run) | dict(also or {}), dict(run.defaults + run.arguments)
    shown = {
        key: values[key]
        for key in run.named | values
        if values.get(key) is not None or key in values.keys() & own
    }
    table, order = shown.pop("task_table", None), shown.pop("task_order", ())
    if table:
        digest = hashlib.sha256(repr(table + order).encode()).hexdigest()
        shown["task"] = f"{run.task} ({digest[:6]})"
    if source := shown.pop("source_sha256", None):
        shown["source"] = source[:8]
    for key in ("lr", "weight_decay"):  # the embedding's may only follow these
        if key in shown and shown.get(f"embedding_{key}") == shown[key]:
            del shown[f"embedding_{key}"]
    return ", ".join(f"{key}={shown[key]}".removesuffix(".0") for key in shown)


def departure(run: Settings) -> tuple[str, Any, Any] | None:
    """Where a run first leaves the paper's protocol: (key, its value, the paper's)."""
    axes = {"architectures": run.architecture, "moduli": run.K}
    for key, value in (axes | {"lambdas": run.lambda_reg}).items():
        allowed = list(getattr(PROTOCOLS[run.protocol], key))
        if value not in allowed:
            return key, value, allowed
    paper = _as_in_the_paper(run)
    if keys := run.differences(paper):
        return keys[0], run.named[keys[0]], paper.named.get(keys[0])
    return None

"""`measure`, and how its result is shown in a terminal and in a notebook."""

import base64
import copy
import html
from typing import TYPE_CHECKING, Any

import numpy as np

from bnclib import metrics
from bnclib.errors import InputError
from bnclib.measuring.geometry import alignment, geometry, hidden_means, if_defined
from bnclib.measuring.orientation import by_labels, check_tables, class_rows, head
from bnclib.metrics.collapse import class_means, collapse_onto
from bnclib.metrics.rows import Matrix, Rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LABELS = {
    "best_cyclic_score": "best cyclic score (BCS)",
    "frequency": "its frequency",
    "shared_factor_score": "best score sharing a factor with K",
    "shared_factor_frequency": "its frequency",
    "top2_variance": "variance in the top two components",
    "spectral_gap": "σ₂/σ₃",
    "participation_rank": "participation rank",
    "entropy_rank": "entropy rank",
    "numerical_rank": "numerical rank",
    "frequency_count": "frequencies for 90% of the variance",
    "simplex_distance": "distance from a simplex",
    "alpha": "α, the largest cosine",
    "delta": "δ, the softmax margin",
    "nc1": "NC1, variability within classes",
    "nc1_ratio": "NC1 as a ratio of traces",
    "nc2": "NC2, class means from a simplex",
    "nc3": "NC3, distance from self-duality",
    "nc4": "NC4, agreement with nearest mean",
    "nearest_mean_accuracy": "accuracy of the nearest class mean",
    "feature_alignment": "feature alignment",
    "token_alignment": "token alignment",
}


def measure(
    rows: Matrix | None = None,
    features: Matrix | None = None,
    labels: Matrix | None = None,
    *,
    modulus: int | None = None,
    embedding: Matrix | None = None,
    bias: Matrix | None = None,
) -> "Measurement":
    """What shape is this embedding or classifier, and could that be chance?

    Row k belongs to class k. With `modulus`, the number of classes, a transposed matrix
    or one with a last row for "=" is read rightly. If `rows` is a classifier,
    `features` (examples × width, perhaps a memory map), `labels` and its `bias` add NC1
    to NC4 and the feature alignment, and `embedding` adds the token alignment. Without
    `rows`, the features' class means are measured.
    """
    if (features is None) != (labels is None):
        raise InputError("features and labels go together. Give both, or neither.")
    if rows is None and (features is None or embedding is not None):
        raise InputError("give a matrix, or else only features and labels.")
    if bias is not None and (rows is None or features is None):
        raise InputError("a bias is for NC4: give the classifier, features and labels.")
    check_tables(rows, embedding, features, labels)
    features = by_labels(features, first_axis=1)  # the rows go with the labels

    notes: list[str] = []
    found: dict[str, Any] = {}
    to_align: dict[Any, Rows] = {}
    if features is None:
        matrix = class_rows(rows, modulus, notes)
    elif rows is None:
        notes.append("There is no classifier, so the rows are the class means.")
        matrix, labels = hidden_means(features, labels, modulus, notes)
        found = collapse_onto(matrix, features, labels)
    else:
        matrix, offsets = head(rows, bias, modulus, notes)
        means = Rows(class_means(features, labels, len(matrix)))
        found = collapse_onto(means, features, labels, matrix, offsets)
        to_align[metrics.feature_alignment] = means
        if bias is None:
            notes.append("NC4 is without a bias. If the classifier has one, give it.")
    if found and found["nc1"] > 10 * found["nc1_ratio"]:
        notes.append(
            "NC1 misleads when the class means have low rank, as on a ring: it divides "
            "by their spread in directions that they hardly use. Read the ratio."
        )
    if embedding is not None:
        tokens = class_rows(embedding, len(matrix), notes, "embedding")
        to_align[metrics.token_alignment] = tokens
    for metric, other in to_align.items():
        name, control = metric.__name__, f"shuffled_{metric.__name__}"
        with if_defined(found, notes, name, control):
            found[name], found[control] = alignment(metric, other, matrix)
    return Measurement(geometry(matrix, notes), **found, notes=notes)


class Measurement(dict[str, Any]):
    """A matrix's measures, as attributes or by key. One that is undefined is None.

    `shape` names the shape and `verdict` says it in words, with the `p_value` of its
    test against `null`. `random` holds what a random matrix of that size gives, and
    `notes` says how the input was read. A notebook shows a table and a plot.
    """

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"this measurement has no {name!r}")
        return self[name]

    def to_dict(self) -> dict[str, Any]:
        """Plain numbers, lists and text, as `bnc measure --json` prints them."""
        return copy.deepcopy(dict(self))

    def plot(self) -> "Figure":
        """A Matplotlib figure of the top two components and the Fourier spectrum."""
        # Matplotlib is slow to import, and a report in words does without it.
        from bnclib import plot

        if self.period:
            turns = self.K / self.period
        elif self.shape == "open curve" or self.frequency is None:
            turns = 1
        else:
            turns = self.frequency
        with plot.style():
            figure = plot.Picture(figsize=(8, 3.9))
            left, right = figure.subplots(1, 2)
            plot.ring(left, self.coordinates, turns, labels=True, size=22)
            left.set(
                xlabel="first principal component",
                ylabel="second principal component",
                title=f"{self.top2_variance:.0%} of the variance; "
                f"colour is {turns:.4g}·k mod {self.K}",
            )
            plot.spectrum(right, self.fourier_power)
            right.axhline(
                100 * self.random["fourier_power"],
                color=plot.COLOURS["control"],
                linestyle="--",
                label="a random matrix",
            )
            right.set_title("Fourier spectrum")
            right.set_ylim(top=1.2 * right.get_ylim()[1])  # room for the legend
            right.legend(loc="upper right")
        return figure

    def _test(self) -> str:
        if self.shape == "none" and self.p_value == 1:
            return "Shape: none; no shape's rule fits, so p = 1."
        return f"Shape: {self.shape}; p = {self.p_value:.3g} against {self.null}."

    def _rows(self) -> list[tuple[str, str, str]]:
        rows = [("measure", "yours", "random")]
        for name, label in LABELS.items():
            if name in self:
                chance = self.random.get(name, self.get(f"shuffled_{name}"))
                yours = "n/a" if self[name] is None else f"{self[name]:.4g}"
                rows.append((label, yours, "" if chance is None else f"{chance:.4g}"))
        even_share = f"{self.random['fourier_power']:.1%}"
        for index in np.argsort(np.negative(self.fourier_power), stable=True)[:3]:
            share = f"{self.fourier_power[index]:.1%}"
            rows.append((f"variance at frequency {index + 1}", share, even_share))
        return rows

    def __repr__(self) -> str:
        table = ["{:36} {:>10} {:>10}".format(*row).rstrip() for row in self._rows()]
        return "\n".join([self.verdict, self._test(), "", *table, "", *self.notes])

    def _repr_html_(self) -> str:
        from bnclib.plot import render

        header, *rows = self._rows()
        table = "<tr><th>{}</th><th>{}</th><th>{}</th></tr>".format(*header)
        for row in rows:
            table += "<tr><td>{}</td><td>{}</td><td>{}</td></tr>".format(*row)
        picture = base64.b64encode(render(self.plot())).decode()
        return (
            '<div class="bnc-table mathjax_ignore tex2jax_ignore">'
            f"<p><strong>{html.escape(self.verdict)}</strong></p>"
            f"<p>{html.escape(self._test())}</p>"
            f'<table class="dataframe">{table}</table>'
            f'<img src="data:image/png;base64,{picture}" style="max-width: 100%" '
            'alt="The rows in their top two components, and their Fourier spectrum">'
            f"<p>{html.escape(' '.join(self.notes))}</p></div>"
        )

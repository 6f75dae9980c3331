"""Showing a chapter's figures, and saving and linking their files."""

import html
import os
from pathlib import Path
from urllib.parse import quote

import pandas as pd
from matplotlib import pyplot
from matplotlib.figure import Figure
from pandas.api.types import is_scalar

from bnclib import plot
from bnclib.files import write_csv
from bnclib.notebook import show
from bnclib.notebook.export import read_status, save
from bnclib.notebook.reruns import BUILD_FIGURES
from bnclib.outputs import STATUS


class Figures:
    """The part of a `Chapter` that writes into the folder `output`."""

    output: Path

    def _link(self, path: Path, words: str = "") -> str:
        folder = Path("figures") if BUILD_FIGURES in os.environ else self.output
        address = quote((folder / path.name).as_posix())
        return f'<a href="{address}" download>{words or path.suffix[1:].upper()}</a>'

    def _show(
        self, png: bytes, caption: str, files: list[Path], table: str = ""
    ) -> None:
        """`files` are the pictures, the drawn numbers, and one that `table` names."""
        caption = " ".join(caption.split())
        alt = {"image/png": {"alt": caption.partition(". ")[0]}}
        show.display({"image/png": png, "text/plain": caption}, **alt)
        words = html.escape(caption)
        if files:
            links = " · ".join(map(self._link, files, ["", "", "", "", table]))
            words += f' <span class="bnc-downloads">{links}</span>'
        show.raw(f'<p class="bnc-caption {show.TEXT}">{words}</p>', caption)

    def figure(
        self,
        figure: Figure,
        caption: str,
        name: str | None = None,
        data: pd.DataFrame | None = None,
    ) -> None:
        """Show a figure, one to a cell. Its caption's first sentence is its alt text.

        With a `name` it is also saved and linked as PNG, PDF and SVG, and as a CSV of
        the numbers that are drawn. `data` is linked as the table behind it.
        """
        pyplot.close(figure)
        if name is None:
            self._show(plot.render(figure), caption, [])
            return
        while BUILD_FIGURES in os.environ and (self.output / f"{name}.png").exists():
            name += "_again"  # each figure of a page links to its own files
        files = save(figure, self.output / name)
        if data is not None:
            files.append(self._save(name, data))
        self._show(files[0].read_bytes(), caption, files, "the table behind it")

    def _save(self, name: str, data: pd.DataFrame) -> Path:
        if any(data.index.names):
            data = data.reset_index()
        if len(data):
            data = data.dropna(axis=1, how="all")
        objects = data.select_dtypes(exclude="number")
        nested = [key for key in objects if not all(map(is_scalar, objects[key]))]
        path = self.output / f"{name}.csv"
        for entry in read_status(self.output / STATUS).values():
            if path.name in entry.get("files", ()):  # a paper figure's table stays
                path = self.output / f"{name}_table.csv"
        write_csv(path, data.drop(columns=nested))
        return path

    def download(self, name: str, data: pd.DataFrame, about: str) -> None:
        """Save and link a table as CSV, without its empty or nested columns."""
        words = f"{html.escape(about)}: {self._link(self._save(name, data))}"
        show.raw(f'<p class="bnc-downloads {show.TEXT}">{words}</p>', about)

"""What a cell displays. Only our own words and numbers go through `say`; users' text goes through the HTML helpers."""

import html
import math
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure

from bnclib.figures import style
from bnclib.files import write_csv

_TEXT = "mathjax_ignore tex2jax_ignore"  # or a user's $ would begin a formula


def say(*sentences: str | bool | None) -> None:
    """A paragraph of Markdown. A sentence written as `condition and "…"` appears only if the data bear it out."""
    if text := " ".join(sentence for sentence in sentences if isinstance(sentence, str)):
        display({"text/markdown": text}, raw=True)


def raw(content: str, plain: str) -> None:
    display({"text/html": content, "text/plain": plain}, raw=True)


def note(title: str, lines: Iterable[str], command: str | None = None) -> None:
    lines = list(lines)
    body = "".join(f"<p>{html.escape(line)}</p>" for line in lines)
    body += f"<pre>{html.escape(command)}</pre>" if command else ""
    heading = f'<p class="admonition-title">{html.escape(title)}</p>'
    raw(f'<div class="admonition note {_TEXT}">{heading}{body}</div>', "\n".join([title, *lines, command or ""]))


def _unbroken(text: str) -> str:
    """Keep "1 ± 2", "K = 97", "4 of 5" and "28–99%" on one line each."""
    text = re.sub(r" [±=] |(?<=\d) of (?=\d)| SE\b", lambda found: found[0].replace(" ", "\u00a0"), text)
    return re.sub(r"(?<=\d)–(?=\d)", "–\u2060", text)


def table(rows: pd.DataFrame | list[dict[str, object]], folded: str | None = None) -> None:
    """A table, which scrolls sideways on a phone. With `folded` it opens under that summary."""
    frame = pd.DataFrame(rows)
    if frame.empty:
        return
    frame = frame.astype(object).map(lambda cell: number(cell) if isinstance(cell, float) else _unbroken(str(cell)))
    with pd.option_context("display.max_colwidth", None):
        content = f'<div class="bnc-table {_TEXT}">{frame.to_html(index=False, border=0, justify="left")}</div>'
    if folded:
        content = f"<details><summary>{html.escape(folded)}</summary>{content}</details>"
    raw(content, f"A table of {len(frame)} rows: {', '.join(map(str, frame.columns))}")


def image(content: bytes, alt: str) -> None:
    display({"image/png": content, "text/plain": alt}, metadata={"image/png": {"alt": alt}}, raw=True)


def downloads(paths: Iterable[Path]) -> None:
    links = (f'<a href="{quote(path.as_posix())}" download>{path.suffix[1:].upper()}</a>' for path in paths)
    content = f'<p class="bnc-downloads">Download: {" · ".join(links)}</p>'
    raw(content, re.sub("<.*?>", "", content))


def figure(drawing: Figure, alt: str, stem: Path | None = None, data: pd.DataFrame | None = None) -> None:
    """Show a figure, one to a cell. With a stem it is also saved and linked, together with its data."""
    if stem is None:
        image(style.render(drawing), alt)
        return
    paths = style.save(drawing, stem)
    if data is not None:
        paths.append(style.with_suffix(stem, "csv"))
        write_csv(paths[-1], data)
    image(paths[0].read_bytes(), alt)
    downloads(paths)


def number(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return "–"
    return f"{value:,.0f}" if min(1000, 10**digits - 0.5) <= abs(value) < 10**9 else f"{value:.{digits}g}"


def spread(values: Iterable[float], digits: int = 3) -> str:
    """The mean ± the sample deviation. One value has no deviation."""
    series = pd.Series(list(values), dtype=float).dropna()
    return number(series.mean(), digits) + (f" ± {number(series.std(), 2)}" if len(series) > 1 else "")


def span(values: Iterable[float], form: str = ".3g") -> str:
    """The lowest to the highest."""
    series = pd.Series(list(values), dtype=float).dropna()
    low, high = format(series.min(), form), format(series.max(), form)
    return "undefined" if series.empty else low if low == high else f"{low} to {high}"


def listed(words: Iterable[object]) -> str:
    *rest, last = [str(word) for word in words] or ["none"]
    return f"{', '.join(rest)} and {last}" if rest else last

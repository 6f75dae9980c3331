"""An executed notebook as a page, with its pictures, files and numbered figures."""

import base64
import html
import re
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import nbformat

from bnclib.book.execute import is_stop

PLOTLY = "application/vnd.plotly.v1+json"
CAPTION = re.compile(r'^<p class="bnc-caption[^"]*">')
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
# Each pattern also matches code, so that what stands in code is left alone.
CODE = r"(?P<code>(?ms:^(?P<fence>```|~~~).*?^(?P=fence))|`[^`\n]*`)"
RULE = re.compile(rf"{CODE}|(\A|(?<=\n\n)) *(-{{3,}}|\*{{3,}}|_{{3,}}) *(?=\n|\Z)")
MATHS = re.compile(
    rf"(?s){CODE}|(?P<display>\$\$.+?\$\$)|\$[^$\n]+\$"
    r"|\\begin\{(?P<kind>[\w*]+)\}.*?\\end\{(?P=kind)\}"
)
INNER_MATHS = ("aligned", "array", "cases", "gathered")  # MyST needs $$ round these
LINK = re.compile(
    rf"{CODE}|(?P<picture>!?)\[(?P<words>[^\[\]\n]*)\]"
    r"\((<(?P<bracketed>[^>\n]+)>|(?P<bare>([^()\s]|\(\w*\))+))[^)\n]*\)"
)
# The same in HTML, and in a line such as "[name]: picture.png".
SOURCE = re.compile(
    rf"""{CODE}|(<\w+\s[^>]*?\b(src|href)=["']?|(?m:^\[[^\]^]+\]: +))"""
    r"""(?P<target>(?<=["'])[^"']+|[^\s>"']+)"""
)


def flat_links(markdown: str) -> str:
    """Links go between `notebooks` and `book`, for JupyterLab. The site is flat."""
    return re.sub(r"\]\(\.\./(book|notebooks)/", "](", markdown)


def _set_apart(found: re.Match[str]) -> str:
    """JupyterLab shows maths wherever it stands. MyST needs it to end its line."""
    before, after = found.string[: found.start()], found.string[found.end() :]
    maths = f"$${found[0]}$$" if found["kind"] in INNER_MATHS else found["display"]
    begins_a_line = before[-1:] in ("", "\n")
    if maths and begins_a_line and after.partition("\n")[0].strip():
        return f"{maths}\n\n"
    return maths or found[0]


def _picture(address: str, alt: str) -> str:
    return f'<img src="{address}" alt="{html.escape(alt)}">'


def _is_folded(cell: Any) -> bool:
    tags = set(cell.metadata.tags) - {"export", "parameters", "remove-output"}
    return tags == {"hide-input"}


class Page:
    """Writes one notebook's page, and copies the files that it names into `built`.

    `downloads` is the folder there of its figures' files, and `chapter` its number.
    """

    def __init__(
        self, name: str, built: Path, downloads: str, chapter: int | None, source: Path
    ) -> None:
        self.name, self.built, self.downloads = name, built, downloads
        self.chapter, self.home = chapter, source / "notebooks"
        self.figures = self.files = 0
        saved = (built / downloads).glob("*.png")
        self.pictures = {path.read_bytes(): path.name for path in saved}

    def _address(self, target: str, attachments: dict[str, Any]) -> str | None:
        """The site's address for a pasted picture or a file, and else None."""
        name = unquote(target)
        for kind, content in attachments.get(name.split(":")[-1], {}).items():
            return f"data:{kind};base64,{''.join(content.split())}"
        if len(name) > 255 or name.endswith((".md", ".ipynb")):
            return None
        download = re.sub("^figures/", f"{self.downloads}/", name)
        if name.startswith("figures/") and (self.built / download).is_file():
            return quote(download)
        is_hidden = re.search(r"(^|/)\.[^./]", name)
        if is_hidden or not (self.home / name).is_file():
            return None
        self.files += 1
        copy = f"files/{self.name}/{self.files}/{Path(name).name}"
        (self.built / copy).parent.mkdir(parents=True)
        shutil.copyfile(self.home / name, self.built / copy)
        return quote(copy)

    def _html(self, text: str, attachments: dict[str, Any]) -> str:
        def linked(found: re.Match[str]) -> str:
            target = found["target"] or ""
            address = target and self._address(target, attachments)
            return found[0].removesuffix(target) + (address or target)

        return SOURCE.sub(linked, text)

    def _markdown(self, text: str, attachments: dict[str, Any]) -> str:
        def linked(found: re.Match[str]) -> str:
            target = found["bracketed"] or found["bare"]
            address = target and self._address(target, attachments)
            if not address:
                return found[0]
            if found["picture"]:
                return _picture(address, found["words"])
            return f'<a href="{address}" download>{found["words"]}</a>'

        text = MATHS.sub(_set_apart, self._html(text, attachments))
        # Sphinx allows a horizontal rule only in some places.
        text = RULE.sub(lambda found: found["code"] or "<hr>\n", text)
        text = re.sub(r"(?m)^```\{(python|r)\}", r"```\1", text)  # Quarto's fences
        text = LINK.sub(linked, text)
        return flat_links(LINK.sub(linked, text))  # a link's words may be a picture

    def _plotly(self, figure: dict[str, Any]) -> str:
        """A frame with the figure, which needs no network."""
        from plotly import io, offline

        (self.built / "plotly.min.js").write_text(offline.get_plotlyjs(), "utf-8")
        page = io.to_html(figure, include_plotlyjs="plotly.min.js", validate=False)
        height = int(figure.get("layout", {}).get("height", 450)) + 30
        return (
            f'<iframe class="bnc-frame" title="A Plotly figure" width="100%" '
            f'height="{height}" srcdoc="{html.escape(page)}"></iframe>'
        )

    def _adapt(self, output: Any, cell: Any) -> None:
        data = output.get("data", {})
        content = data.get("text/html", "")
        is_a_listing = content.count("href=") > 1  # of a folder, which may be private
        if content and ("bnc-downloads" in content or not is_a_listing):
            data["text/html"] = self._html(content, {})
        if "image/png" in data:
            alt = output.metadata.get("image/png", {}).get("alt", "This cell's figure")
            cell.metadata.setdefault("mystnb", {}).setdefault("image", {"alt": alt})
            # A picture that is also a download is stored once, as the download.
            if name := self.pictures.get(base64.b64decode(data["image/png"])):
                del data["image/png"]
                data["text/html"] = _picture(quote(f"{self.downloads}/{name}"), alt)
        if "text/markdown" in data:
            data["text/markdown"] = self._markdown(data["text/markdown"], {})
        if PLOTLY in data:
            data["text/html"] = self._plotly(data.pop(PLOTLY))
        if self.chapter and CAPTION.match(data.get("text/html", "")):
            self.figures += 1
            label = rf"\g<0><b>Fig. {self.chapter}.{self.figures}.</b> "
            data["text/html"] = CAPTION.sub(label, data["text/html"])

    def write(self, executed: Path, page: Path, footer: str) -> None:
        notebook = nbformat.read(executed, 4)
        cells: list[Any] = []
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cell.source = self._markdown(cell.source, cell.pop("attachments", {}))
            if cell.cell_type == "code":
                # It is empty, or comes after the chapter was blocked.
                if not (cell.source.strip() and cell.metadata.papermill.start_time):
                    continue
                cell.outputs = [each for each in cell.outputs if not is_stop(each)]
                for output in cell.outputs:
                    self._adapt(output, cell)
                follows_a_fold = cells and _is_folded(cells[-1])
                if _is_folded(cell) and follows_a_fold and not cells[-1].get("outputs"):
                    cell.source = f"{cells.pop().source.strip()}\n\n{cell.source}"
            cells.append(cell)

        prose = [cell.source for cell in cells if cell.cell_type == "markdown"]
        if not re.search(r"^# ", "\n".join(prose), re.MULTILINE):
            cells.insert(0, nbformat.v4.new_markdown_cell(f"# `{self.name}`"))
        opening, *rest = cells
        rest.sort(key=lambda cell: "answer" not in cell.metadata.tags)
        notebook.cells = [opening, *rest, nbformat.v4.new_markdown_cell(footer)]
        notebook.metadata.kernelspec = KERNEL
        notebook.metadata.language_info = {
            "name": "python",
            "pygments_lexer": "ipython3",
        }
        nbformat.write(notebook, page)

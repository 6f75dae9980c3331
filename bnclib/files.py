"""Where the bundled files are, and how any file is read and written."""

import contextlib
import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import charset_normalizer

from bnclib.errors import InputError
from bnclib.outputs import is_stream, typed

if TYPE_CHECKING:
    import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
PACKAGE = Path(__file__).resolve().parent
# A wheel has the book and the data inside the package, and a checkout beside it.
INSTALLED = (PACKAGE / "_bundle").is_dir()
PROJECT = PACKAGE / "_bundle" if INSTALLED else PACKAGE.parent
PAPER_DATA = PROJECT / "paper_data"


def data_folder(data: str | os.PathLike[str] | None) -> Path:
    """The path that a user names. None or `bundled` is the book's runs folder."""
    path = typed("bundled" if data is None else data)
    is_ours = data is None or not Path("bundled").exists()
    if path.parts[:1] == ("bundled",) and is_ours:
        return PAPER_DATA / path.relative_to("bundled")
    return path


def project() -> Path:
    """The user's folder that holds `notebooks` and `parameters`."""
    return Path.cwd().parent if Path.cwd().name == "notebooks" else Path.cwd()


def walk(root: Path) -> list[Path]:
    """Every file under a folder, sorted, but for those in hidden folders.

    Links are followed last, so a folder is visited once and by its own name.
    """
    files, tops = [], [root]
    seen = set(map(str, root.resolve().parents))  # a link to one of these is a loop
    while tops:
        for folder, subfolders, names in os.walk(tops.pop(0)):
            real = os.path.realpath(folder)
            if real in seen:
                subfolders.clear()
                continue
            seen.add(real)
            subfolders[:] = sorted(name for name in subfolders if name[0] != ".")
            tops += filter(Path.is_symlink, (Path(folder, name) for name in subfolders))
            files += [Path(folder, name) for name in names]
    return sorted(files)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file whole or not at all, even if the power or the disk runs out.

    A link stays a link. `outputs.check` says whether the file may be replaced.
    """
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name}.partial")
    try:
        if is_stream(path):
            path.write_bytes(content)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(OSError):  # the file may be new
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def as_text(cell: object) -> object:
    """A CSV cell that no spreadsheet runs as a formula. `from_text` undoes it."""
    is_formula = isinstance(cell, str) and cell.lstrip("'").startswith(FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell


def from_text(cell: str) -> str:
    is_formula = cell.lstrip("'").startswith(FORMULA_STARTS)
    return cell.removeprefix("'") if is_formula else cell


def csv_bytes(table: "pd.DataFrame") -> bytes:
    table = table.copy()
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].astype(object).map(as_text)
    return table.to_csv(index=False, float_format="%.7g", lineterminator="\n").encode()


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    write_atomically(path, csv_bytes(table))


def decode(content: bytes) -> str:
    """Text as editors and spreadsheets save it, with Unix line ends."""
    # A guess can garble a short file, so one that is valid UTF-8 is taken as that.
    is_utf8 = content.decode(errors="ignore").encode() == content
    known = ["utf_8"] if is_utf8 and b"\0" not in content else ENCODINGS
    text = charset_normalizer.from_bytes(content, cp_isolation=known).best()
    if text is None:
        raise InputError("is not text.")
    return str(text).replace("\r\n", "\n").replace("\r", "\n")


def require_file(path: Path, megabytes: int) -> None:
    """Refuse a file that is missing or over the limit, before reading any of it."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder, not a file.")
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.stat().st_size > megabytes * 10**6:
        limit = f"the limit of {megabytes:,} MB for this kind of file"
        raise InputError(f"{path}: larger than {limit}.")

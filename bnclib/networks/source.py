"""A user's own class: finding it, hashing it, loading it afresh, naming its bad line.

Only what the user names is ever loaded. A stored run's copy of the text is for reading.
"""

import ast
import dis
import hashlib
import linecache
import pickle
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from bnclib.errors import BncError, InputError, suggest
from bnclib.files import PROJECT, require_file
from bnclib.networks.fingerprint import Fingerprint, is_users, location

MODULE = "bnc_network"  # the name under which a class's file is run
FILE_SEED = 2**31  # for what a file draws at its top. No run has this seed
# Modules that are never imported anew. Each library's joins them when it is first seen.
_left_alone = {"__main__", "__mp_main__", MODULE}


def _users_modules() -> list[str]:
    names = sys.modules.keys() - _left_alone
    users = list(filter(is_users, names))
    _left_alone.update(names.difference(users))
    return users


@contextmanager
def fresh_modules(*folders: Path) -> Iterator[None]:
    """Import the user's modules anew, and then put back the loaded ones."""
    before = {name: sys.modules.pop(name) for name in _users_modules()}
    path = sys.path.copy()
    sys.path[:0] = map(str, folders)
    try:
        yield
    finally:
        for name in _users_modules():
            del sys.modules[name]
        sys.modules.update(before)
        if folders:
            sys.path[:] = path


def _modules_in(folder: Path) -> dict[str, str]:
    """The files of the user's modules that were imported from this folder, by name."""
    files = {name: location(sys.modules[name]) for name in _users_modules()}
    return {
        name: file
        for name, file in files.items()
        if Path(file).with_suffix("").is_relative_to(folder / name.partition(".")[0])
    }


def _imported_at_the_top(texts: list[str]) -> set[str]:
    codes = [compile(text, "", "exec") for text in texts]
    steps = [step for code in codes for step in dis.get_instructions(code)]
    return {step.argval for step in steps if step.opname == "IMPORT_NAME"}


def _defines(node: ast.AST, kind: type) -> bool:
    """Whether this is the class's definition, and not another of the same name."""
    if not isinstance(node, ast.ClassDef) or node.name != kind.__name__:
        return False
    names = set()
    for line in node.body:
        match line:
            case ast.FunctionDef(name) | ast.Assign([ast.Name(name)]):
                names.add(name)
            case ast.AnnAssign(ast.Name(name), value=ast.expr()):
                names.add(name)
    return all(name in vars(kind) or name.startswith("__") for name in names)


def imported_since() -> dict[str, str]:
    """Within `fresh_modules`: a hash of each of the user's files that has been run."""
    files = {name: Path(location(sys.modules[name])) for name in _users_modules()}
    texts = {name: file.read_bytes() for name, file in files.items() if file.is_file()}
    return {name: hashlib.sha256(text).hexdigest()[:8] for name, text in texts.items()}


@dataclass
class ClassSource:
    """A class, as its file's text or as a pickle. Later edits do not reach this."""

    name: str
    sha256: str = ""
    path: Path | None = None
    pickled: bytes = b""  # made by this process or its parent; never read from a run
    files: dict[str, str] = field(default_factory=dict)  # the user's files or cells
    text: str = ""  # all that a run stores of them
    kind: Any = None  # a copy of the class, to read its signatures from
    # What its trial before training found:
    closures: set[str] = field(default_factory=set)  # optimisers that need one
    lacks: list[str] = field(default_factory=list)  # state that no checkpoint holds

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"kind": None}

    def definitions(self) -> str:
        """The text of the class and its parents. The rest of a file may be secret."""
        ours = [each for each in self.kind.__mro__ if is_users(each.__module__)]
        found = []
        for text in self.files.values():
            with suppress(SyntaxError):
                for node in ast.walk(ast.parse(text)):
                    if any(_defines(node, kind) for kind in ours):
                        found.append(ast.get_source_segment(text, node, padded=True))
        return "\n\n\n".join(map(str, found)) + "\n"

    def load(self) -> Any:
        """A new copy of the class, so that nothing carries over from an earlier run."""
        with self.blamed():
            if self.path is None:
                return pickle.loads(self.pickled)
            from bnclib.networks import randomness  # it imports PyTorch

            with fresh_modules(self.path.parent), randomness.keeping_generators():
                randomness.seed(FILE_SEED, "cpu")
                return self._execute(self.path)

    def _execute(self, path: Path) -> type:
        module = sys.modules[MODULE] = ModuleType(MODULE)
        module.__file__ = str(path)
        exec(compile(self.files[str(path)], path, "exec"), vars(module))
        classes = [
            name for name, each in vars(module).items() if isinstance(each, type)
        ]
        if self.name not in classes:
            hint = suggest(self.name, classes) if classes else "It defines none."
            raise InputError(f'{path.name} has no class "{self.name}". {hint}')
        kind = getattr(module, self.name)
        sha256 = self._hash(path, kind)
        if self.sha256 not in ("", sha256):
            fault = f"something that {path.name} imports changed after training began"
            raise InputError(f"{fault}. Run this again.")
        self.sha256 = sha256
        return kind

    def _hash(self, path: Path, kind: type) -> str:
        """Of the file and its neighbours' text, and of what it uses from elsewhere."""
        modules = _modules_in(path.parent)
        beside = sorted(set(modules.values()) - {str(path)})
        for file in beside:
            if file.endswith(".py"):
                self.files[file] = decode_source(Path(file).read_bytes())
        parts = [self.files.get(file, "") for file in (str(path), *beside)]
        from_afar = set(_users_modules()) - modules.keys()
        if from_afar and from_afar & _imported_at_the_top(parts):
            parts.append(Fingerprint(kind).sha256)
        return hashlib.sha256("\0".join(parts).encode()).hexdigest()

    def _places(self, error: BaseException) -> list[str]:
        """The user's last few lines on the way to an error."""
        frames = traceback.extract_tb(error.__traceback__)
        steps = [(frame.filename, frame.lineno, frame.name) for frame in frames]
        if isinstance(error, SyntaxError):
            steps.append((str(error.filename), error.lineno, "<module>"))
        places = []
        for file, number, function in steps:
            is_beside = self.path and Path(file).parent == self.path.parent
            if number and (file in self.files or is_beside):
                text = self.files.get(file) or "".join(linecache.getlines(file))
                line = "".join(text.split("\n")[number - 1 : number]).strip()
                where = Path(file).name if Path(file).is_file() else "a cell"
                inside = "" if function == "<module>" else f", in {function}"
                places.append(f"  {where}, line {number}{inside}: {line}")
        return places[-3:]

    @contextmanager
    def blamed(self, doing: str = "") -> Iterator[None]:
        """Turn an error in the user's code into a short one that shows their line."""
        try:
            yield
        except BncError:
            raise
        except (Exception, SystemExit) as error:
            what = f"{self.name} failed{doing}: {type(error).__name__}: {error}"
            raise InputError("\n".join([what, *self._places(error)])) from None


def _from_file(path: Path, name: str) -> ClassSource:
    require_file(path, megabytes=10)
    source = ClassSource(name, path=path.absolute())
    with source.blamed():
        source.files[str(source.path)] = decode_source(path.read_bytes())
    source.kind = source.load()
    source.text = source.definitions()
    return source


def _from_class(kind: type) -> ClassSource:
    """One that is as its file has it is hashed as that file, as `bnc train` does."""
    source, module = ClassSource(kind.__name__, kind=kind), kind.__module__
    with source.blamed(" to be copied for training"):
        fingerprint = Fingerprint(kind)
        is_a_file = module != "__main__" and "." not in module and is_users(module)
        if is_a_file and getattr(sys.modules.get(module), source.name, None) is kind:
            filed = _from_file(Path(location(sys.modules[module])), source.name)
            if Fingerprint(filed.kind).sha256 == fingerprint.sha256:
                return filed
        source.sha256, source.files = fingerprint.sha256, fingerprint.files
        source.text, source.pickled = source.definitions(), fingerprint.pickled()
    return source


def find(network: str | type, folder: Path = Path()) -> ClassSource:
    """A class's source. A file is looked for here, in `folder`, and among notebooks."""
    if isinstance(network, type):
        return _from_class(network)
    file, _, name = str(network).rpartition(":")
    if not file:
        raise InputError(f"expected a class or FILE.py:Class, not {network!s:.40}.")
    projects = [Path(), *folder.absolute().parents[:2], PROJECT]
    folders = [Path(), folder, *(project / "notebooks" for project in projects)]
    places = [place / Path(file).expanduser() for place in folders]
    return _from_file(next(filter(Path.exists, places), places[0]), name)

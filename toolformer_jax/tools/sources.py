"""A user's code: finding it by name, and knowing when it has changed."""

import ast
import contextlib
import contextvars
import functools
import hashlib
import importlib
import inspect
import pickle
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from toolformer_jax.data import files
from toolformer_jax.errors import UserError, suggestion

_NAMED_BY: contextvars.ContextVar[str | None] = contextvars.ContextVar("named_by", default=None)


@contextlib.contextmanager
def only_known(run: str) -> Iterator[None]:
    """Refuses code that the user has never named here. A run folder may be a stranger's."""
    token = _NAMED_BY.set(run)
    try:
        yield
    finally:
        _NAMED_BY.reset(token)


def allow(reference: str) -> None:
    """Notes that the user has named some code or server here. Under `only_known`, checks that instead."""
    mark = files.cache_folder() / "functions" / hashlib.sha256(ascii(reference).encode()).hexdigest()
    if (run := _NAMED_BY.get()) and not mark.exists():
        raise UserError(f"{run} would run {reference}; if you trust it, add --config {run}")
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()


def load(reference: str) -> tuple[Any, ModuleType]:
    """Returns the object that `file.py:name` or `package.module:name` names, and its module."""
    place, _, name = reference.rpartition(":")
    if not place or not name.isidentifier():
        raise UserError(f"a function is written file.py:name or package.module:name, not {reference!r}")
    if files.is_url(place):
        raise UserError(f"{place}: a tool's code must be on a local disk")
    allow(f"{files.user_path(place).resolve() if place.endswith('.py') else place}:{name}")
    try:
        module = (
            _from_file(files.user_path(place)) if place.endswith(".py") else importlib.import_module(place)
        )
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        lines = [
            f":{f.lineno}" for f in traceback.extract_tb(error.__traceback__) if f.filename.endswith(place)
        ]
        raise UserError(f"{place}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from None
    if not hasattr(module, name):
        known = [key for key in vars(module) if not key.startswith("_")]
        raise UserError(f"{place} has no {name!r}; {suggestion(name, known)}")
    return getattr(module, name), module


def _from_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise UserError(f"{path}: no such file")
    path = path.resolve()
    # It is named by its path and contents, so `calendar.py` hides nothing and an edited file is read again.
    name = f"toolformer_tool_{files.digest_of([path, files.digest([path])])}"
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # It may import the files beside it.
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def module_of(function: Callable[..., Any]) -> ModuleType | None:
    """Returns the module of a function, of the one inside a partial, or of a callable object's class."""
    return inspect.getmodule(function.func if isinstance(function, functools.partial) else function)


def module_digest(module: ModuleType | None) -> str:
    """Returns a digest of the module's package, or else of its file and the neighbours that it imports."""
    top = sys.modules.get(module.__name__.partition(".")[0]) if module else None
    paths = {file for folder in getattr(top, "__path__", []) for file in Path(folder).rglob("*.py")}
    if not paths and str(file := getattr(module, "__file__", "")).endswith(".py"):
        _add_with_imports(Path(file), paths)
    return files.digest(sorted(paths))


def _add_with_imports(path: Path, found: set[Path]) -> None:
    if path in found or not path.is_file():
        return
    found.add(path)
    for node in ast.walk(ast.parse(path.read_bytes())):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        names += [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
        for top in {name.partition(".")[0] for name in names} - {"toolformer_jax"}:
            _add_with_imports(path.with_name(f"{top}.py"), found)
            found.update(path.with_name(top).rglob("*.py"))


def function_digest(function: Callable[..., Any]) -> str:
    """Returns a digest of its module and of its pickle, which holds a closure's values or a cell's code."""
    return module_digest(module_of(function)) + hashlib.sha256(pickled(function)).hexdigest()


def pickled(function: object) -> bytes:
    """Returns the bytes that carry a function to a worker process."""
    try:
        return cloudpickle.dumps(function)
    except (TypeError, pickle.PicklingError) as error:
        raise UserError(
            f"a tool cannot be copied to another process ({error}); "
            "define it in a module, or give it timeout=None and no cache"
        ) from None

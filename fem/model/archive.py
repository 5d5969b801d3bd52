"""States in files: a ZIP of NumPy arrays under a JSON index. The format is in docs/saving.md."""

import hashlib
import json
import os
import weakref
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from fem.assembly.frame import Evaluation, Frame
from fem.io.writing import replacing
from fem.model.setup import Applied, Setup

FORMAT, VERSION = "fado-fem state", 1
_saved: weakref.WeakSet[Any] = weakref.WeakSet()


def was_saved(state: Any) -> bool:
    """An analysis then drops its solver's caches, which a run that loads the file will lack."""
    return state in _saved


def save(state: Any, path: Any) -> None:
    frame, setup, solved = state.frame, state.setup, state.solved
    loads = state.applied.loads
    tree = {
        "model": _outline(setup),
        "points": setup.system.structure.mesh.points,
        "frame": {**vars(frame), "history": _nested(frame.history)},
        "solved": solved and {**solved._asdict(), "history": _nested(solved.history)},
        "loads": {name: values for name, (_, values) in loads.items()},
        "prescribed": state.applied.prescribed,
        "force_scales": state.force_scales,
        "untouched": state.untouched,
        "resume": state.resume,
        "residuals": state.residuals.tolist(),
    }
    with replacing(Path(path).expanduser()) as file:
        with zipfile.ZipFile(file, "w") as archive:
            index = {"format": FORMAT, "version": VERSION, "state": _stored(tree, archive)}
            archive.writestr("index.json", json.dumps(index))
        file.flush()
        os.fsync(file.fileno())
    _saved.add(state)


def _nested(history: Any) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for (entry, cell), variables in history.items():
        nested.setdefault(entry, {})[cell] = variables
    return nested


def _stored(tree: Any, archive: zipfile.ZipFile) -> Any:
    """The tree with each array written to a member, and replaced by that member's name."""
    if hasattr(tree, "items"):
        return {name: _stored(branch, archive) for name, branch in tree.items()}
    if not isinstance(tree, np.ndarray):
        return tree.item() if isinstance(tree, np.generic) else tree
    name = f"{len(archive.namelist())}.npy"
    with archive.open(name, "w", force_zip64=True) as member:
        np.lib.format.write_array(member, tree, allow_pickle=False)
    return name


def _outline(setup: Setup) -> dict[str, Any]:
    """What a state's arrays must have in common with the model that reads them."""
    system = setup.system
    outline = {"the mesh": _digest(*system.structure.mesh.cells.values())}
    for name, sites in system.unknowns.sites.items():
        field = system.unknowns.fields[name]
        sizes = [field.unknowns, field.additive, len(system.unknowns.positions[name])]
        outline[f"the field {name!r}"] = _digest(sites, np.array(sizes))
    for term in system.assemblers:
        block, local = term.block, term.block.local
        if block.has_memory:
            shapes = sorted((x, h.shape) for x, h in local.definition.history.items())
            text = np.array(list(repr((local.points, local.internal_size, shapes)).encode()))
            outline[f"the history of {' on '.join(filter(None, block.key))!r}"] = _digest(
                block.topology.cells, text
            )
    return outline


def _digest(*arrays: np.ndarray) -> list[int]:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array, "<i8").tobytes())
    return list(digest.digest()[:8])


def read(path: Any, setup: Setup) -> dict[str, Any]:
    """The parts of the state in a file, once they are known to fit `setup`."""
    path = Path(path).expanduser()
    try:
        with zipfile.ZipFile(path) as archive:
            index = json.loads(archive.read("index.json"))
            if index["format"] != FORMAT:
                raise KeyError("format")
            if index["version"] != VERSION:
                raise _Misfit(
                    f"has version {index['version']} of the format, and this release reads only"
                    f" version {VERSION}"
                )
            return _parts(_restored(index["state"], archive), setup)
    except _Misfit as misfit:
        raise ValueError(f"{path} {misfit}") from None
    except (
        zipfile.BadZipFile,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        EOFError,
    ) as why:
        raise ValueError(f"{path} is damaged, or was not written by state.save: {why}") from None


class _Misfit(Exception):
    """The file is sound, but cannot be used here."""


def _restored(tree: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(tree, dict):
        return {name: _restored(branch, archive) for name, branch in tree.items()}
    if not isinstance(tree, str):
        return tree
    with archive.open(tree) as member:
        return np.lib.format.read_array(member, allow_pickle=False)


def _parts(tree: dict[str, Any], setup: Setup) -> dict[str, Any]:
    _check_model(tree, setup)
    frame, solved = tree["frame"], tree["solved"]
    for part in filter(None, (frame, solved)):
        nested = part["history"].items()
        part["history"] = {(x, cell): h for x, cells in nested for cell, h in cells.items()}
    zeros = setup.system.unknowns.zeros()
    for values in (frame["values"], frame["old"], zeros | frame["rates"]):
        if {x: v.shape for x, v in values.items()} != {x: v.shape for x, v in zeros.items()}:
            raise ValueError("its values do not have the shapes of the fields")
    for term in setup.system.assemblers:
        initial = term.block.initial_history()
        for part in filter(None, (frame, solved)):
            given = part["history"].get(term.block.key, initial)
            if {x: h.shape for x, h in given.items()} != {x: h.shape for x, h in initial.items()}:
                raise ValueError("its history does not have the shapes of the terms'")
    loads = {}
    for name, values in tree["loads"].items():
        load = setup.loads.get(name) or setup.loads.get(name.removesuffix(" (fading)"))
        if load is None or values.shape != (len(load.sites), len(load.components)):
            raise _Misfit(f"was saved under the load {name!r}, {_REMEDY}")
        loads[name] = load, values
    return {
        "frame": Frame(**frame),
        "applied": Applied(loads, tree["prescribed"]),
        "solved": solved and Evaluation(**solved),
        **{x: tree[x] for x in ("force_scales", "untouched", "resume", "residuals")},
    }


_REMEDY = "and this model differs there; build the model as it was, and change it after loading"


def _check_model(tree: dict[str, Any], setup: Setup) -> None:
    saved, ours = tree["model"], _outline(setup)
    points = setup.system.structure.mesh.points
    # The same script on another machine may round the points differently.
    if (
        tree["points"].shape != points.shape
        or np.abs(tree["points"] - points).max() > 1e-9 * setup.extent
    ):
        raise _Misfit(f"was saved with other points in the mesh, {_REMEDY}")
    for what in saved | ours:
        if saved.get(what) != ours.get(what):
            raise _Misfit(f"was saved {'with' if what in saved else 'without'} {what}, {_REMEDY}")

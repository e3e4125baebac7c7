"""`extends`: merges a sweep file over the one that it builds on."""

import os
from collections.abc import Sequence
from pathlib import Path

from perfsweep.errors import InputError
from perfsweep.sweep.workload import is_local
from perfsweep.sweep.yamlfile import Document, Place, Plain, read_file

_MOST_BASES = 16
#: Pairs of places that say one thing in two ways. A file that has one drops what it inherits at the other.
_RIVALS = [(("workload", "file"), ("workload", "script")), (("measure", "steps"), ("measure", "warmup"))]


def with_its_bases(document: Document, folder: Path, below: Sequence[Path] = ()) -> tuple[Document, list[Path]]:
    """The merged document, and the folder of each file in it. `below` are the files that extend this one."""
    _anchor(document, folder)
    if not (named := document.data.pop("extends", "")):
        return document, [folder]
    if not isinstance(named, str):
        raise InputError(document.say(["extends"], "name one file. That file may extend another."))
    file = folder / Path(named).expanduser()
    if not file.is_file():
        raise InputError(document.say(["extends"], f"there is no file {file}. Name it from this sweep's folder."))
    if file.resolve() in below or len(below) >= _MOST_BASES:
        chain = " extends ".join(each.name for each in (*below, file))
        raise InputError(document.say(["extends"], f"the files extend each other in a cycle ({chain}). Remove one."))
    base, folders = with_its_bases(read_file(file), file.parent, [*below, file.resolve()])
    return _merged(base, document), [folder, *folders]


def _anchor(document: Document, folder: Path) -> None:
    """Notes the folder from which the file names its paths."""
    workload = document.data.get("workload")
    if isinstance(workload, dict) and _path_keys(workload):
        given = workload.get("relative_to", "")
        if isinstance(given, str):
            workload["relative_to"] = str((folder / given).resolve())


def _path_keys(workload: dict[str, Plain]) -> list[str]:
    keys = [key for key in ("file", "configs") if workload.get(key)]
    repo = workload.get("repo")
    return [*keys, "repo"] if repo and isinstance(repo, str) and is_local(repo) else keys


def _merged(base: Document, own: Document) -> Document:
    _drop_rivals(base.data, own.data)
    if isinstance(old := base.data.get("workload"), dict) and isinstance(new := own.data.get("workload"), dict):
        _name_from_one_folder(old, new)
    # Sweeps of one name would share their nightly series.
    if Path(own.name).is_file():
        base.data["name"] = Path(own.name).stem
    inherited = {place: base.inherited.get(place, base.name) for place in base.lines if place not in own.lines}
    return Document(own.name, _over(base.data, own.data), base.lines | own.lines, inherited)


def _over(base: dict[str, Plain], own: dict[str, Plain]) -> dict[str, Plain]:
    merged = base | own
    for key in base.keys() & own.keys():
        if isinstance(old := base[key], dict) and isinstance(new := own[key], dict):
            merged[key] = _over(old, new)
    return merged


def _drop_rivals(base: dict[str, Plain], own: dict[str, Plain]) -> None:
    names = [*_section(own, "params"), *_section(own, "derived")]
    rivals: list[tuple[Place, Place]] = [*_RIVALS, *((("params", name), ("derived", name)) for name in names)]
    for pair in rivals:
        for (section, key), (other_section, other_key) in (pair, pair[::-1]):
            if key in _section(own, str(section)):
                _section(base, str(other_section)).pop(str(other_key), None)
    # Named variants and lists that multiply out cannot be mixed.
    forms = [{isinstance(each, list) for each in _section(data, "variants").values()} for data in (base, own)]
    if all(forms) and forms[0] != forms[1]:
        for key in ("variants", "baseline", "only"):
            base.pop(key, None)


def _section(data: dict[str, Plain], key: str) -> dict[str, Plain]:
    section = data.get(key)
    return section if isinstance(section, dict) else {}


def _name_from_one_folder(base: dict[str, Plain], own: dict[str, Plain]) -> None:
    """Each file names its paths from its own folder. The merged ones go by the file that names the script."""
    if not (_path_keys(base) and _path_keys(own)):
        return
    leader, other = (base, own) if "file" in base and "file" not in own else (own, base)
    start, theirs = str(leader["relative_to"]), str(other.pop("relative_to"))

    def renamed(path: Plain) -> Plain:
        if isinstance(path, list):
            return [*map(renamed, path)]
        if isinstance(path, str) and not path.startswith(("/", "~")):
            return os.path.relpath(Path(theirs, path), start)
        return path

    other.update({key: renamed(other[key]) for key in _path_keys(other)})

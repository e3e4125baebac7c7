"""A new project's files. They are links to the repository's own, and copies in a wheel."""

from importlib import resources
from pathlib import Path

from perfsweep.errors import InputError

_FILES = {
    "prefect.yaml": "prefect.yaml",
    "clusters/example.yaml": "cluster.yaml",
    "sweeps/cuda-graphs.yaml": "sweep.yaml",
}


def write_project(folder: Path, nightly_sweep: str = "sweeps/cuda-graphs.yaml") -> list[str]:
    """Returns the files written. One that is there already is kept."""
    missing = [name for name in _FILES if not (folder / name).exists()]
    try:
        for name in missing:
            text = resources.files(__package__).joinpath(_FILES[name]).read_text(encoding="utf-8")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text.replace("sweeps/demo.yaml", nightly_sweep), encoding="utf-8")
    except OSError as error:
        raise InputError(f"{error.filename} cannot be written ({error.strerror}). Choose another folder.") from error
    return missing

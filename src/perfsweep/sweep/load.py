"""From the files and flags that a user gives to a checked plan."""

from collections.abc import Sequence
from pathlib import Path

from perfsweep import home
from perfsweep.errors import InputError
from perfsweep.sweep.checks import check
from perfsweep.sweep.cluster import Cluster
from perfsweep.sweep.mistakes import sentence, validate
from perfsweep.sweep.model import Sweep
from perfsweep.sweep.plan import Plan
from perfsweep.sweep.values import Mistake, check_param, nearest
from perfsweep.sweep.yamlfile import read_file


def load_plan(sweep_file: str | Path, cluster: str | None = None, overrides: Sequence[str] = ()) -> Plan:
    """`cluster` is a name or a path, and wins over the sweep's own. Each override is `key=value`."""
    path = Path(sweep_file).expanduser()
    document = read_file(path)
    sweep = validate(Sweep, document)
    try:
        if cluster:
            cluster_file = find_cluster(cluster, [Path(), path.parent, path.absolute().parent.parent])
        elif sweep.cluster:
            try:
                cluster_file = find_cluster(sweep.cluster, [path.parent, path.absolute().parent.parent, Path()])
            except InputError as error:
                raise Mistake(str(error), "cluster") from error
        else:
            raise Mistake("no cluster is named. Add `cluster: NAME` for clusters/NAME.yaml, or pass --cluster")
        plan = Plan(sweep, load_cluster(cluster_file), _read_overrides(overrides, sweep))
        check(plan)
    except Mistake as mistake:
        raise InputError(document.say(mistake.place, sentence(str(mistake)))) from mistake
    return plan


def find_cluster(name: str, folders: Sequence[Path] = (Path(),)) -> Path:
    """A path, or the name of a file in clusters/, below the first of the folders, or perfsweep's home, that has it."""
    folders = [*folders, home.home()]
    for folder in folders:
        for file in (Path(name).expanduser(), f"clusters/{name}.yaml", f"clusters/{name}.yml"):
            if (folder / file).is_file():
                return folder / file
    if "/" in name or name.endswith((".yaml", ".yml")):
        raise InputError(f"there is no cluster file {name}. Check the path.")
    known = sorted({file.stem for folder in folders for file in folder.glob("clusters/*.y*ml")})
    raise InputError(
        f"there is no clusters/{name}.yaml. "
        f"{nearest(name, known) if known else 'Write it, or give the path of a cluster file.'}"
    )


def load_cluster(file: Path) -> Cluster:
    document = read_file(file)
    document.data.setdefault("name", file.stem)
    cluster = validate(Cluster, document)
    # Files on this machine are relative to the cluster file, wherever the flow later runs.
    local = {key: getattr(cluster, key) for key in ("key_file", "known_hosts", "ssh_config")}
    paths = {
        key: (file.parent / Path(text).expanduser()).absolute()
        for key, text in local.items()
        if text not in (None, "none")
    }
    return cluster.model_copy(update={key: str(path) for key, path in paths.items()})


def _read_overrides(overrides: Sequence[str], sweep: Sweep) -> dict[str, str]:
    params = {}
    for text in overrides:
        name, equals, value = text.partition("=")
        try:
            if not equals:
                raise ValueError("write it as key=value")
            if name in Sweep.model_fields and name not in sweep.params:
                raise ValueError(f"--set changes parameters, and `{name}` is a key of the sweep. Change it in the file")
            check_param(name, value)
        except ValueError as error:
            raise InputError(f"--set {text}: {sentence(str(error))}") from error
        params[name] = value
    return params

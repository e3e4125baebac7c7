"""Pins the refs of a repository on this machine, and sends the cluster the files that it lacks.

WORKDIR/repos/KEY.git keeps the objects that have been sent, for every later run.
"""

import base64
import logging
import secrets
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from perfsweep.bash import quote_path
from perfsweep.engine.driver import Driver
from perfsweep.errors import ClusterError, InputError, PinError
from perfsweep.plan import trees
from perfsweep.plan.pins import Pins
from perfsweep.slurm.header import BadHeader
from perfsweep.sweep.workload import WORKING_TREE
from perfsweep.wording import in_bytes
from perfsweep.workloads.repository import Repository, Snapshot
from perfsweep.workloads.script.header import header_of

log = logging.getLogger(__name__)

_PIECE = 6 << 20

# The checkout is a repository, so that a script's `git rev-parse HEAD` works. Its files are written as they are.
_CHECK_OUT = """\
[ ! -d {commit} ] || exit 0
draft=.{commit}.$BASHPID
git init --quiet --template= "$draft" && cd "$draft" && mkdir -p .git/info .git/objects/info || exit
echo {cache}/objects >.git/objects/info/alternates
echo '* -text -filter -ident -working-tree-encoding' >.git/info/attributes
echo {commit} | tee .git/shallow >.git/HEAD
git read-tree -u --reset {tree} && cd .. && mv -T "$draft" {commit}"""


def send(driver: Driver, refs: Mapping[str, str]) -> Pins:
    """Returns the run's pins with these refs added, each at the revision that it maps to."""
    plan, pins = driver.plan, driver.run.pins
    try:
        repository = Repository.of(plan.sweep.workload)
        snapshots = {ref: repository.snapshot(revision) for ref, revision in refs.items()}
    except InputError as error:
        raise PinError(str(error)) from error
    for note in trees.warnings(plan):
        driver.note(note)
    cache = quote_path(f"{plan.cluster.workdir}/repos/{repository.key}.git")
    for ref, snapshot in snapshots.items():
        driver.patiently(partial(_send_objects, driver, repository, cache, ref, snapshot))
        source = quote_path(f"{driver.cluster_folder}/source")
        command = _CHECK_OUT.format(commit=snapshot.commit, tree=snapshot.tree, cache=cache)
        driver.patiently(partial(_do, driver, f"mkdir -p {source} && cd {source} || exit\n{command}"))
    commits = {ref: each.commit for ref, each in snapshots.items()}
    texts = {}
    if "ref" in plan.varied:
        texts = {ref: trees.own_texts(plan, repository, commits[ref]) for ref in refs if ref != WORKING_TREE}
        for ref, own in texts.items():
            _check_header(driver, ref, own)
    return replace(pins, commits=pins.commits | commits, texts=pins.texts | texts, subfolder=repository.subfolder)


def _send_objects(driver: Driver, repository: Repository, cache: str, ref: str, snapshot: Snapshot) -> None:
    enter = f"{{ [ -d {cache}/objects ] || git init --quiet --bare --template= {cache}; }} && cd {cache} || exit\n"
    objects = "\n".join(repository.objects_of(snapshot))
    listed = _do(driver, f"{enter}git --git-dir=. cat-file --batch-check <<<'{objects}' | sed -n 's/ missing$//p'")
    if not (missing := listed.split()):
        return
    pack, name = repository.pack(missing), f"arriving-{secrets.token_hex(8)}"
    log.info("Sending %s of %s", in_bytes(len(pack)), ref)
    for start in range(0, len(pack), _PIECE):
        piece = base64.b64encode(pack[start : start + _PIECE]).decode()
        _do(driver, f"{enter}printf %s {piece} | base64 --decode >>{name}")
    _do(driver, f"{enter}trap 'rm -f {name}' EXIT\ngit --git-dir=. index-pack --stdin <{name}")


def _do(driver: Driver, command: str) -> str:
    reply = driver.shell.run(f"set -o pipefail\n{command}")
    if reply.status:
        raise ClusterError(
            f"The files of `workload.repo` could not be put on the cluster: {reply.words[-300:]}. The login node "
            "needs git, and space in `workdir`."
        )
    return reply.stdout


def _check_header(driver: Driver, ref: str, texts: dict[str, str]) -> None:
    workload = driver.plan.sweep.workload
    if workload.file not in texts:
        return
    try:
        theirs = header_of(texts[workload.file])
    except BadHeader as error:
        raise PinError(f"{workload.file} of {ref}, line {error.line}: {error}.") from error
    if (theirs.options, theirs.interpreter) != (workload.header.options, workload.header.interpreter):
        driver.note(f"{workload.file} has another header in {ref}. All trials go by the header on this machine.")

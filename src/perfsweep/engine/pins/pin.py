"""Before a run's first job, resolves each `ref` to a commit and checks it out, and runs `prepare`."""

import hashlib
import logging
import re
import shlex
import time
from dataclasses import replace
from functools import partial

from perfsweep.bash import exports, quote_path
from perfsweep.credentials.blotting import is_blotted, learn
from perfsweep.credentials.finding import find
from perfsweep.engine.driver import Driver
from perfsweep.engine.pins import sending
from perfsweep.engine.pins.prepare_job import PrepareJob
from perfsweep.errors import ClusterError, PinError
from perfsweep.hints import Retry
from perfsweep.plan import pins
from perfsweep.plan.grid import label
from perfsweep.plan.prepare import PrepareShape, inputs_of
from perfsweep.remote import once
from perfsweep.remote.scripts import source_exports
from perfsweep.store.tables import Run, now
from perfsweep.strategies.budget import Budget
from perfsweep.sweep.mistakes import sentence
from perfsweep.sweep.values import Mistake, can_be_variable, check_param
from perfsweep.sweep.workload import Prepare
from perfsweep.workloads.nvidia import checks, knobs
from perfsweep.workloads.script.configs import Configs

log = logging.getLogger(__name__)

# Every ref is resolved in the one clone, so at one moment. Files are fetched only for the commits that are wanted.
# A variant that `extend` adds may bring one more.
_CHECKOUT = """\
set -e
export GIT_TERMINAL_PROMPT=0 GIT_SSH_COMMAND="${{GIT_SSH_COMMAND:-ssh}} -o BatchMode=yes"
pinned="{pinned}"
if [ -z "$pinned" ]; then
  rm -rf ../source
  git clone --quiet --bare --filter=blob:none -- {repo} ../source/git
fi
cd ../source/git
[ -z "$pinned" ] || git fetch --quiet --force --tags origin 'refs/heads/*:refs/heads/*'
for ref in {refs}; do
  commit=$(git rev-parse --quiet --verify "$ref^{{commit}}") ||
    commit=$(git fetch --quiet origin "$ref" && git rev-parse --verify 'FETCH_HEAD^{{commit}}')
  if [[ $pinned != *$commit* ]]; then
    pinned+=" $commit"
    rm -rf "../$commit"
    git worktree add --force --detach "../$commit" "$commit" >&2
    git -C "../$commit" submodule --quiet update --init --recursive >&2
  fi
  echo "$ref $commit"
done
"""


class _Stopped(Exception):
    """By a cancel, or by the budget."""


def pin(driver: Driver) -> None:
    """What is stored is kept, so a resumed run tests the same things."""
    workload = driver.plan.sweep.workload
    every = driver.plan.every_params
    try:
        known = driver.run.pins.commits
        if workload.repo and (refs := [ref for ref in dict.fromkeys(map(pins.ref_of, every)) if ref not in known]):
            _pin_refs(driver, workload.repo, refs)
        for params in every:
            inputs = label(inputs_of(workload.prepare, params))
            if not workload.prepare or inputs in driver.run.pins.prepared:
                continue
            _keep_outputs(driver, inputs, _outputs(driver, workload.prepare, params, inputs))
    except _Stopped:
        return
    _check_renderings(driver)
    # A run that has jobs goes on, so that it can always be resumed and cancelled.
    if not (driver.run.jobs or driver.is_cancelled()) and (why := driver.kind.why_not()):
        # It counts as a failure to pin, so that `bisect` skips this value.
        _store(driver, replace(driver.run.pins, failures=driver.run.pins.failures + 1))
        raise PinError(f"{why}\nNo trial was submitted.", why=why)


def _check_renderings(driver: Driver) -> None:
    """With what `prepare` printed, and with each ref's own configs."""
    plan, pinned = driver.plan, driver.run.pins
    workload = plan.sweep.workload
    if not (workload.args or workload.configs):
        return
    begun = {trial.variant for trial in driver.run.trials}
    for variant in (each for case in plan.cases for each in case.variants.values() if each.name not in begun):
        params = variant.params | pinned.outputs(workload.prepare, variant)
        try:
            configs = Configs(workload, pinned.texts.get(pins.ref_of(params)))
            configs.arguments(params)
            configs.check(params, plan.implied)
            if lost := [name for name in params if plan.configs.paths_for(name) and not configs.paths_for(name)]:
                raise Mistake(f"the config of {pins.ref_of(params)} has no key `{lost[0]}`. Write `+{lost[0]}`")
        except ValueError as error:
            raise PinError(f"{variant.name} cannot be run: {sentence(str(error))}") from error


def _pin_refs(driver: Driver, repo: str, refs: list[str]) -> None:
    """The first of a run's clusters to resolve a ref does so for all of them."""
    agreed = _agree(driver, {})
    while True:
        revisions = {ref: agreed.get(ref, ref) for ref in refs}
        if driver.plan.sweep.workload.has_local_repo:
            found = sending.send(driver, revisions)
        else:
            found = _check_out(driver, repo, revisions)
        agreed = _agree(driver, found.commits)
        if all(agreed[ref] == found.commits[ref] or revisions[ref] == agreed[ref] for ref in refs):
            break
    _store(driver, found)
    for ref in refs:
        log.info("Pinned %s at %s", ref, found.commits[ref][:12])


def _agree(driver: Driver, found: dict[str, str]) -> dict[str, str]:
    """Returns the commits that count: those that the sweep gives, those of another cluster, or else these."""
    given = driver.run.pins.chosen | driver.plan.sweep.workload.pins.commits
    if not driver.run.parent_id:
        return found | given
    with driver.held.store.alone() as session:
        parent = session.get_one(Run, driver.run.parent_id)
        for each in (*parent.children, parent):
            found = found | each.pins.commits
        parent.pins = pins.Pins(commits=found | given)
    return found | given


def _check_out(driver: Driver, repo: str, revisions: dict[str, str]) -> pins.Pins:
    """Returns the run's pins with these refs added, each at its revision."""
    refs, known = ", ".join(revisions), driver.run.pins.commits
    log.info("Checking out %s", refs)
    script = _CHECKOUT.format(
        repo=quote_path(repo), refs=shlex.join(revisions.values()), pinned=" ".join(known.values())
    )
    key = f"checkout-{_digest(label(revisions))}"
    cure = "Check `workload.repo` and `ref`, and that the login node can clone it without a prompt."
    printed = _run(driver, key, {"run.sh": script}, f"Checking out {refs} of {repo}", cure)
    commits = dict(re.findall(r"(?m)^(\S+) ([0-9a-f]{40,64})$", printed))
    return replace(driver.run.pins, commits=known | {ref: commits[each] for ref, each in revisions.items()})


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:8]


def _outputs(driver: Driver, prepare: Prepare, params: dict[str, str], inputs: str) -> dict[str, str]:
    """Those that the sweep gives. A report hides the credentials among them, so `prepare` must print those anew."""
    given = driver.plan.sweep.workload.pins.prepared.get(driver.plan.cluster.name, {}).get(inputs)
    readable = {name: value for name, value in (given or {}).items() if not is_blotted(value)}
    return readable if readable == given else _prepare(driver, prepare, params, inputs) | readable


def _prepare(driver: Driver, prepare: Prepare, params: dict[str, str], inputs: str) -> dict[str, str]:
    """Returns the parameters that it printed."""
    plan = driver.plan
    which = label({name: value for name, value in inputs_of(prepare, params).items() if name in plan.varied})
    what = f"`workload.prepare`{f' for {which}' if which else ''}"
    log.info("Running %s", what)
    named = prepare.reads
    given = {
        name.upper(): value
        for name, value in params.items()
        if can_be_variable(name) and (name not in plan.varied or name.upper() in named)
    }
    start = exports(given)
    start += source_exports(plan, driver.run, params) if "REF" in named or "ref" not in plan.varied else ""
    key = _digest(inputs)
    files = {"prepare.sh": prepare.script, "run.sh": f"{start}exec bash -e prepare.sh\n"}
    cure = "If the script is at fault, mend it and start a new run."
    printed = _run(driver, key, files, what, cure, plan.prepare_job)
    outputs = {}
    for name, value in re.findall(r"(?m)^([A-Za-z_][\w.]*)=(.*?)\r?$", printed, re.ASCII):
        known = name.lower() in (*params, *knobs.OURS) and name not in params
        outputs[name.lower() if known else name] = value
    return knobs.canonical(outputs) if plan.sweep.workload.submits_itself else outputs


def _keep_outputs(driver: Driver, inputs: str, outputs: dict[str, str]) -> None:
    learn(outputs)
    try:
        _check_outputs(driver, outputs)
    except ValueError as error:
        raise PinError(f"`workload.prepare` printed a parameter that cannot be used: {error}.") from error
    before = driver.run.pins
    _store(driver, replace(before, prepared=before.prepared | {inputs: outputs}))
    for name, value in outputs.items():
        log.info("Pinned %s=%s", name, value)


def _check_outputs(driver: Driver, outputs: dict[str, str]) -> None:
    workload = driver.plan.sweep.workload
    # Whoever shows the run later could not tell these in a stored parameter.
    seen = find([driver.plan.cluster.setup, outputs]) | driver.plan.credentials
    unseen = {value: name for value, name in driver.secrets.undeclared().items() if value not in seen}
    for name, value in outputs.items():
        if name in ("gpus", "time", "ref"):
            raise ValueError(f"`{name}` is settled before it runs. Set it in the sweep file")
        if driver.secrets.holds(value, unseen) or name.upper() in driver.secrets.values:
            raise ValueError(f"`{name}` holds a secret, and parameters are stored. Print it to standard error")
        if "\0" in value or ("." in name and not driver.plan.may_use(name)):
            raise ValueError(f"`{name}` cannot be an environment variable. Print other output to standard error")
        check_param(name, value)
    if workload.submits_itself:
        checks.check_values(outputs, workload.launcher)


def _run(
    driver: Driver, key: str, files: dict[str, str], what: str, cure: str, shape: PrepareShape | None = None
) -> str:
    """Wait for it, and return its standard output. One that was cut short before this resume is tried afresh."""
    redact, began, tries = driver.secrets.redactor(), time.monotonic(), driver.run.pins.failures + 1
    folder = f"{driver.cluster_folder}/pin-{key}-{tries}"
    job = PrepareJob(driver, folder, files, shape) if shape else None
    if job:
        _check_budget(driver, job.worst_gpu_hours, what)
    look = job.look if job else partial(_look_at_login_node, driver, folder, files)
    left_over = not driver.patiently(lambda: driver.shell.run(f"test -d {quote_path(folder)}")).status
    while not driver.is_cancelled():
        progress = driver.patiently(look)
        if progress.state in ("unstarted", "running"):
            left_over = left_over and bool(job and job.is_gone)
            driver.sleep(min(max(0.2, (time.monotonic() - began) / 4), driver.plan.cluster.poll_seconds))
        elif not progress.reply.status:
            _settle(driver, job)
            return progress.reply.stdout
        elif not driver.is_cancelled():
            _settle(driver, job)
            _store(driver, replace(driver.run.pins, failures=tries))
            if left_over and (progress.state == "dead" or progress.reply.status > 128):
                return _run(driver, key, files, what, cure, shape)
            learn(progress.reply.stdout)
            said = "".join(f"    {line}\n" for line in progress.reply.words.splitlines()[-8:])
            said = redact(said.encode()).decode()
            raise PinError(
                f"{what} failed:\n{said}{cure} Its files are in {folder}.",
                Retry("run", driver.run.id, purpose="To try again as it is"),
                why=said,
            )
    raise _Stopped


def _check_budget(driver: Driver, worst: float, what: str) -> None:
    """No other job is sent while it runs, so there is no reservation to store."""
    budget = Budget(driver.plan, driver.run)
    if not budget.has_room(worst):
        driver.run.stopped_at, driver.run.over_budget = now(), True
        driver.note(budget.ending(what, worst))
        driver.save()
        raise _Stopped


def _settle(driver: Driver, job: PrepareJob | None) -> None:
    """It is stored with the job's outcome, so that a resumed run does not count it twice."""
    if job:
        before = driver.run.pins
        driver.run.pins = replace(before, gpu_hours=before.gpu_hours + job.gpu_hours)


def _look_at_login_node(driver: Driver, folder: str, files: dict[str, str]) -> once.Progress:
    started, shown = driver.shell.run_each([once.start(folder, files, driver.secrets.values), once.show(folder)])
    if started.status:
        raise ClusterError(f"Cannot write to {folder}: {started.words}. Free some space, or change `workdir`.")
    return once.read_progress(shown)


def _store(driver: Driver, pinned: pins.Pins) -> None:
    driver.run.pins = pinned
    driver.save()

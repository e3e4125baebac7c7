"""The steps of a run, each over a batch of jobs. None is cached: the same input must ask the cluster again."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from perfsweep.engine import collect as collecting
from perfsweep.engine import generate as generating
from perfsweep.engine import judge as judging
from perfsweep.engine import pin as pinning
from perfsweep.engine import poll as polling
from perfsweep.engine import publish as publishing
from perfsweep.engine import submit as submitting
from perfsweep.tasks.driving import driver_of


@task(cache_policy=NO_CACHE, persist_result=False)
def pin(run_id: str) -> None:
    """Check out the commits under test, and run `prepare`."""
    pinning.pin(driver_of(run_id))


@task(cache_policy=NO_CACHE, persist_result=False)
def generate(run_id: str) -> int:
    """Write the jobs that are due. Returns how many are open."""
    return generating.generate(driver_of(run_id))


@task(cache_policy=NO_CACHE, persist_result=False)
def submit(run_id: str) -> int:
    """Send as many jobs as there is room for."""
    return submitting.submit(driver_of(run_id))


@task(cache_policy=NO_CACHE, persist_result=False)
def poll(run_id: str) -> list[str]:
    """Wait for a change. Returns the tokens of the jobs that have ended."""
    return polling.poll(driver_of(run_id))


@task(cache_policy=NO_CACHE, persist_result=False)
def collect(run_id: str, tokens: list[str]) -> list[str]:
    """Fetch the jobs' logs and reduce each trial to a number."""
    return collecting.collect(driver_of(run_id), tokens)


@task(cache_policy=NO_CACHE, persist_result=False)
def judge(run_id: str, tokens: list[str]) -> None:
    """Compare what has come in."""
    judging.judge(driver_of(run_id), tokens)


@task(cache_policy=NO_CACHE, persist_result=False)
def publish(run_id: str) -> str:
    """Write the results. Returns the state in which the run ended."""
    return publishing.publish(driver_of(run_id)).state

"""How a job's end is read after the controller has lost its state."""

import pytest

from perfsweep.engine.trials import endings
from perfsweep.measure.logs import causes
from perfsweep.measure.logs.reader import Log
from perfsweep.remote.folders import Marks
from perfsweep.store.tables import Job, Run


@pytest.mark.parametrize(
    ("nodes", "seconds", "by_us", "failure"),
    [
        (["n1"], 0, False, "lost"),
        (["n1"], 1, False, "lost"),
        (["n1"], 0, True, "cancelled"),
        (["n1"], 9, False, "cancelled"),
        ([], 0, False, "cancelled"),
    ],
)
def test_a_job_that_is_cancelled_as_it_starts_has_a_forgotten_jobs_id(nodes, seconds, by_us, failure):
    job = Job(slurm_id="13", slurm_state="CANCELLED", nodes=nodes, elapsed_s=seconds)
    assert endings.of_job(Run(jobs=[job]), job, Marks(), Log(), cancelled=by_us) == failure


@pytest.mark.parametrize("words", ["confirm allocation", "create step"])
def test_an_srun_whose_job_was_forgotten_is_no_fault_of_the_variant(words):
    assert "lost" in causes.find(f"srun: error: Unable to {words} for job 13: Invalid job id specified\n")

from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfsweep.slurm.records import read_records


def scontrol(first="JobId=7 JobName=train", gpus="AllocTRES=cpu=4,node=2,gres/gpu=16,gres/gpu:h100=16", more=""):
    return f"""{first}
   UserId=a b(1000) GroupId=users(100) MCS_label=N/A
   JobState=COMPLETED Reason=None Dependency=(null)
   Requeue=0 Restarts=1 BatchFlag=1 ExitCode=3:0
   RunTime=1-00:00:05 TimeLimit=2-00:00:00
   SubmitTime=2026-01-01T23:59:00 StartTime=2026-01-02T00:01:00
   ReqNodeList=(null) ExcNodeList=n9
   NodeList=n[1-2]
   NumNodes=2 {gpus}
   Command=/my work/job.sh{more}

"""


RECORD = {"job_id": "7", "state": "COMPLETED", "exit_code": "3:0", "elapsed_s": 86_405, "nodes": ["n1", "n2"]}
RECORD |= {"gpus": 16, "name": "train", "queue_wait_s": 120, "restarts": 1}


@pytest.mark.parametrize(
    "text",
    [
        scontrol(),
        scontrol().replace("\n   ", " "),
        scontrol().replace("\n", "\r\n"),
        "==== epilog ====" + scontrol() + "==== bye",
        scontrol("JobId=7 ArrayJobId=5 ArrayTaskId=2 JobName=train"),
        scontrol("JobId=7 HetJobId=6 HetJobOffset=1 JobName=train\n   HetJobIdSet=6-7"),
        scontrol("JobId=7 Name=train", gpus="Gres=gpu:8"),
        scontrol(gpus="TRES=cpu=4,node=2 TresPerNode=gres:gpu:h100:8"),
        scontrol(gpus="AllocTRES=gres/gpu:a100=8,gres/gpu:h100=8"),
        scontrol(more=" JobState=FAILED"),
        "JobID|JobName|State|ExitCode|Elapsed|NodeList|AllocTRES|Submit|Start|Restarts\n"
        "7|train|COMPLETED|3:0|1-00:00:05|n[1-2]|gres/gpu=16|1767311940|1767312060|1\n",
    ],
    ids=range(11),
)
def test_every_form_gives_the_same_record(text):
    assert list(map(asdict, read_records(text))) == [RECORD]


@given(st.text("ab =|,:()", min_size=1).map(str.strip).filter(bool), st.sampled_from(["", " JobState=FAILED"]))
def test_a_name_cannot_change_the_other_fields(name, trick):
    [record] = read_records(scontrol(f"JobId=7 JobName={name}{trick}"))
    assert asdict(record) == RECORD | {"name": name + trick}
    [row] = read_records(f"JobID|JobName|State\n7|{name}|CANCELLED by 0\n")
    assert (row.state, row.gpus) == ("CANCELLED", None)


@given(st.integers(0, 400), st.text(max_size=30))
def test_a_damaged_record_is_read_or_passed_over(length, junk):
    records = read_records(scontrol()[:length] + "\n" + junk + "\n" + scontrol("JobId=8 JobName=next"))
    assert [record.job_id for record in records] in (["8"], ["7", "8"])
    assert asdict(records[-1]) == RECORD | {"job_id": "8", "name": "next"}

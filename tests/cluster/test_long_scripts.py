"""`stop_after`, and logs in other files, on the sandbox."""

import psutil
from lab import until

#: It would run for hours, and saves a checkpoint when it is told to end. Later steps are slower.
TRAIN = """#!/bin/bash
trap 'touch "$LAB/checkpoint"; exit 1' TERM
echo $$ >>"$LAB/pids"
[ ! -e "$LAB/checkpoint" ] || exit 9
for ((step = 1; step <= 100000; step++)); do
  loss=2.0 ms=$((step > 50 ? 9000 : ${MS:-100}))
  [ "$step" != "$NAN_AT" ] || loss=nan
  [ "$step" != "$CRASH_AT" ] || exit 3
  echo " iteration $step/ 100000 | elapsed time per iteration (ms): $ms | lm loss: $loss |"
  sleep 0.02
done
"""


def install_train(lab):
    (lab.folder / "bin/train").write_text(TRAIN)
    (lab.folder / "bin/train").chmod(0o755)


def test_a_script_that_would_run_for_days_is_stopped_and_counts(login):
    install_train(login)
    script = """
        trap 'touch "$LAB/checkpoint"' TERM
        srun --label --nodes=2 --ntasks=2 train || exit
    """
    variants = {"a": {"nan_at": "52"}, "crashes-later": {"crash_at": "53"}, "nan": {"nan_at": "9"}}
    variants |= {"crashes": {"crash_at": "30"}, "slow": {"ms": "200"}}
    results = login.run(script, variants=variants, measure={}, stop_after=50, slurm={"nodes": "2"})
    assert {each.variant: each.failure or each.value for each in results.trials} == {
        "a": 0.1,
        "crashes-later": 0.1,
        "nan": "nan",
        "crashes": "exit_code",
        "slow": 0.2,
    }
    assert [each.warnings for each in results.trials if each.value] == [[]] * 3
    until(lambda: not login.queue())
    alive = [psutil.Process(pid).status() for pid in map(int, login.lines("pids")) if psutil.pid_exists(pid)]
    assert set(alive) <= {psutil.STATUS_ZOMBIE}
    assert not (login.folder / "checkpoint").exists()

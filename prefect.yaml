name: perfsweep

deployments:
  - name: ad-hoc
    description: Run one sweep file now.
    entrypoint: perfsweep.flows.sweep.run_sweep
    work_pool:
      name: perfsweep
      job_variables:
        env:
          DO_NOT_TRACK: "1"

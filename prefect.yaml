# `perfsweep serve` and `perfsweep deploy` apply this file, and so does `prefect deploy --all`.
name: perfsweep

definitions:
  pool: &pool
    name: perfsweep
    job_variables:
      env:
        DO_NOT_TRACK: "1"
        # A run that has been silent for three heartbeats is taken for dead, and resumed.
        PREFECT_FLOWS_HEARTBEAT_FREQUENCY: "30"
        # Enough to sit out a restart of the server.
        PREFECT_CLIENT_MAX_RETRIES: "9"

deployments:
  - name: nightly
    description: >-
      Runs the night's sweeps, adds them to the history, and sends one message.
      Change its parameters in prefect.yaml. Prefect's Edit form drops what you have typed every 30 s, so save at once there.
    entrypoint: perfsweep.flows.nightly.nightly
    schedules:
      - cron: "0 1 * * *"
        timezone: America/Los_Angeles
        slug: every-night
    parameters:
      sweeps: [sweeps/demo.yaml]
      report_by: "07:00"
      skip_after: 4h
      notify: ""    # a notification block, such as slack-webhook/perf
    concurrency_limit: {limit: 1, collision_strategy: ENQUEUE}
    tags: [perfsweep]    # the automations go by this tag
    work_pool: *pool

  - name: ad-hoc
    description: Runs one sweep now. The verdicts appear under the run's Artifacts.
    entrypoint: perfsweep.flows.sweep.run_sweep
    tags: [perfsweep]
    work_pool: *pool

  - name: extend
    description: Adds blocks or a variant to a run that has ended.
    entrypoint: perfsweep.flows.extend.extend
    tags: [perfsweep]
    work_pool: *pool

  - name: profile
    description: Profiles two variants of a run, and says why one is slower.
    entrypoint: perfsweep.flows.profile.profile
    tags: [perfsweep]
    work_pool: *pool

  - name: bisect
    description: Finds the first commit or container with which a sweep is slow.
    entrypoint: perfsweep.flows.bisect.bisect
    tags: [perfsweep]
    work_pool: *pool

  - name: accept
    description: Makes a regression the new level.
    entrypoint: perfsweep.flows.accept.accept
    work_pool: *pool

  - name: clean-up
    description: Starts by itself after a Cancel, to remove any Slurm jobs that were left and collect what had finished. It also reports on a paused night.
    entrypoint: perfsweep.flows.clean_up.clean_up
    triggers:
      - name: "perfsweep: clean up after a cancel"
        expect: [prefect.flow-run.Cancelled]
        match_related: {prefect.resource.id: prefect.tag.perfsweep}
        parameters:
          flow_run: "{{ event.resource.id }}"
    work_pool: *pool

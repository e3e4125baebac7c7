# Add to .gitlab-ci.yml. Read docs/pull-requests.md first:
# this runs the branch's code on your cluster, as the runner's user there.
perfsweep:
  # A runner that has perfsweep and curl, and can reach the cluster over SSH.
  tags: [perfsweep]
  timeout: 8h
  interruptible: true
  rules:
    # Never for a merge request from a fork.
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
  variables:
    GIT_DEPTH: "0"
    # When the job itself times out, GitLab skips after_script. These two must together stay well under `timeout`.
    RUNNER_SCRIPT_TIMEOUT: 450m
    RUNNER_AFTER_SCRIPT_TIMEOUT: 15m
  script:
    # The sweep file is main's, so that a branch does not loosen its own gate by accident.
    - git checkout --quiet "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
    - >-
      perfsweep run sweeps/pull-request.yaml --run-id "mr-$CI_JOB_ID"
      --set "main:ref=$CI_MERGE_REQUEST_DIFF_BASE_SHA"
      --set "branch:ref=${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}"
      --fail-on slower,inconclusive,limit --format markdown >perfsweep.md
  after_script:
    - perfsweep cancel "mr-$CI_JOB_ID" || true
    # PERFSWEEP_COMMENT_TOKEN is a masked variable with a project access token that has the scope `api`.
    - >-
      [ ! -s perfsweep.md ] || printf 'PRIVATE-TOKEN: %s' "$PERFSWEEP_COMMENT_TOKEN" |
      curl --fail --silent --show-error --output /dev/null --header @- --data-urlencode body@perfsweep.md
      "$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes"

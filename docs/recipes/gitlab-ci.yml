# Keep the one job that suits your runner.
# WARNING: read a fork's changes before you run its pipeline in your project, on your runner.
.gpuperf:
  tags: [gpu]
  variables:
    GIT_DEPTH: 0 # the old code comes from the history
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  before_script:
    - pip install --editable '.[test]' # your project, with pytest-gpuperf
  artifacts:
    when: always
    paths: [gpuperf.html, gpuperf.json]
    reports:
      junit: junit.xml

# A runner whose hardware stays the same. An intended slowdown: `gpuperf accept gpuperf.json`, and commit.
baseline:
  extends: .gpuperf
  script:
    - pytest --gpuperf --gpuperf-device=cuda --gpuperf-json=gpuperf.json --gpuperf-html=gpuperf.html --junitxml=junit.xml

# A runner from a mixed pool. An intended slowdown: end a commit message with `Gpuperf-Allow: test_name`.
against:
  extends: .gpuperf
  script:
    - |
      # A merged-results pipeline tests the merge with the target branch as it is now.
      BASE=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}
      mapfile -t allow < <(git log "$BASE..HEAD" --format='%(trailers:key=Gpuperf-Allow,valueonly)' | sed -n 's/^./--gpuperf-allow=&/p')
      pytest --gpuperf-against="$BASE" --gpuperf-device=cuda --gpuperf-html=gpuperf.html --junitxml=junit.xml "${allow[@]}"

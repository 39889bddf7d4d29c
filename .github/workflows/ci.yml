name: ci
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v3
      - run: .ci/run
      - run: PATH="$PATH:$PWD/build/tools/bin" make test-slow

  # The example suite against the base branch, on PoCL. docs/ci.md explains the steps.
  gpuperf:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make .venv/examples
      - name: Gate
        shell: bash
        env:
          BASE: HEAD^1 # the base that this merge commit was made from, also on a re-run
        run: |
          mapfile -t allow < <(git log "$BASE..HEAD" --format='%(trailers:key=Gpuperf-Allow,valueonly)' | sed -n 's/^./--gpuperf-allow=&/p')
          .venv/bin/pytest --gpuperf-against="$BASE" --gpuperf-device=opencl --gpuperf-html=gpuperf.html "${allow[@]}"
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: gpuperf
          path: gpuperf.html

# Gates against the base branch, on a runner that is shared or whose hardware varies.
name: gpuperf
on: pull_request
permissions:
  contents: read

jobs:
  gpuperf:
    runs-on: [self-hosted, linux]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install --editable '.[test]' # your project, with pytest-gpuperf
      # An intended slowdown: end a commit message with `Gpuperf-Allow: test_name`.
      - name: Gate
        shell: bash
        env:
          BASE: HEAD^1 # the base that this merge commit was made from, also on a re-run
        run: |
          mapfile -t allow < <(git log "$BASE..HEAD" --format='%(trailers:key=Gpuperf-Allow,valueonly)' | sed -n 's/^./--gpuperf-allow=&/p')
          pytest --gpuperf-against="$BASE" --gpuperf-device=cuda --gpuperf-html=gpuperf.html "${allow[@]}"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: gpuperf
          path: gpuperf.html

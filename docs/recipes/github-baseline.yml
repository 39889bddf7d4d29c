# Gates against the committed baseline, on a GPU runner that does nothing else.
# WARNING: this runs a pull request's code on your own machine. Use it in a private repository,
# or first read "Pull requests from forks" in docs/ci.md.
name: gpuperf
on: [pull_request, merge_group]
permissions:
  contents: read

jobs:
  gpuperf:
    runs-on: [self-hosted, linux]
    steps:
      # A skipped job would count as a passed check, so this one fails.
      - name: Refuse a fork
        if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository
        run: |
          echo "A fork's code does not run on this machine. Review it, and push it to a branch here."
          exit 1
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install --editable '.[test]' # your project, with pytest-gpuperf
      # An intended slowdown: download the artifact, run `gpuperf accept gpuperf.json`, commit.
      - name: Gate
        run: pytest --gpuperf --gpuperf-device=cuda --gpuperf-json=gpuperf.json --gpuperf-html=gpuperf.html
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: gpuperf
          overwrite: true # a re-run finds the last attempt's
          path: gpuperf.*

# Gates against the committed baseline, on a GPU runner that does nothing else.
name: gpuperf
on: pull_request
permissions:
  contents: read

jobs:
  gpuperf:
    runs-on: [self-hosted, linux]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install --editable '.[test]' # your project, with pytest-gpuperf
      # An intended slowdown: download the artifact, run `gpuperf accept gpuperf.json`, commit.
      - name: Gate
        run: pytest --gpuperf --gpuperf-device=cuda --gpuperf-json=gpuperf.json --gpuperf-html=gpuperf.html
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: gpuperf
          path: gpuperf.*

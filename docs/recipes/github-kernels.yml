# Gates what the compiler makes of CUDA kernels, on a hosted runner that has no GPU.
name: kernels
on: [pull_request, merge_group]
permissions:
  contents: read

jobs:
  kernels:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # Your project, with pytest-gpuperf[compiler]. Pin the toolkit that you release with.
      - run: pip install --editable '.[test]' 'cuda-toolkit==13.0.*'
      # An intended change: run this with --gpuperf-update on any machine, and commit the file.
      - name: Gate
        run: pytest --gpuperf --gpuperf-baseline=kernels tests/test_kernels.py

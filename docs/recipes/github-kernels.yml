# Gates what the compiler makes of CUDA and Triton kernels, for NVIDIA and AMD.
# It runs on a hosted runner that has no GPU.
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
      # Your project, with pytest-gpuperf[triton], or [compiler] for CUDA alone.
      # Pin the compilers that you release with.
      - run: pip install --editable '.[test]' 'cuda-toolkit==13.0.*' 'triton==3.7.1'
      # Both caches are keyed by content, so an old one only costs time.
      - uses: actions/cache@v5
        with:
          path: |
            ~/.cache/gpuperf/kernels
            ~/.triton/cache
          key: kernels-${{ github.sha }}
          restore-keys: kernels-
      # An intended change: run this with --gpuperf-update on any machine, and commit the file.
      - name: Gate
        run: pytest --gpuperf --gpuperf-baseline=kernels tests/test_kernels.py

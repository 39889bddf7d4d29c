# Gates against the base branch, in a project that uses uv. A raised pin in uv.lock is compared too.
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
      - uses: astral-sh/setup-uv@v7
      # With pytest-gpuperf among your development dependencies.
      - run: |
          uv sync --locked
          echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
      # An intended slowdown: end a commit message with `Gpuperf-Allow: test_name`.
      - name: Gate
        shell: bash
        env:
          # The base that this merge commit was made from, also on a re-run.
          BASE: ${{ github.event.merge_group.base_sha || 'HEAD^1' }}
        run: |
          mapfile -t allow < <(git log "$BASE..HEAD" --format='%(trailers:key=Gpuperf-Allow,valueonly)' | sed -n 's/^./--gpuperf-allow=&/p')
          pytest --gpuperf-against="$BASE" -o gpuperf_install_old=true --gpuperf-device=cuda --gpuperf-html=gpuperf.html "${allow[@]}"
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: gpuperf
          overwrite: true # a re-run finds the last attempt's
          path: gpuperf.html

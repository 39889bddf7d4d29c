# Keeps a run of every push to main on the branch gpuperf-runs, and publishes their history.
# In the repository's settings, choose GitHub Actions as the source of Pages.
name: gpuperf history
on:
  push:
    branches: [main]
permissions:
  contents: read

jobs:
  gpuperf:
    runs-on: [self-hosted, linux]
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install --editable '.[test]' # your project, with pytest-gpuperf
      # On a mixed pool, add --gpuperf-against=${{ github.event.before }}.
      - name: Measure
        continue-on-error: true # a red run belongs in the history too
        run: pytest --gpuperf --gpuperf-no-strict --gpuperf-device=cuda --gpuperf-json=gpuperf.json
      - uses: actions/upload-artifact@v7
        with:
          name: gpuperf
          overwrite: true # a re-run finds the last attempt's
          path: gpuperf.json

  # A job of its own, so that the GPU machine never holds a token that can write.
  keep:
    needs: gpuperf
    runs-on: ubuntu-latest
    permissions:
      contents: write
    outputs:
      # Artifacts outlive an attempt, and Pages refuses two of one name.
      site: site-${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # the runs are put in the order of their commits
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install --editable '.[test]' # or only pytest-gpuperf[history]
      - uses: actions/download-artifact@v8
        with:
          name: gpuperf
      - name: Keep
        shell: bash
        run: |
          git() { command git -c user.name=gpuperf -c user.email=gpuperf@invalid "$@"; }
          if git ls-remote --exit-code origin refs/heads/gpuperf-runs; then
            git fetch origin gpuperf-runs
            start=FETCH_HEAD
          else
            start=$(git commit-tree -m "Start the runs" "$(git mktree < /dev/null)")
          fi
          git worktree add --force --detach "$RUNNER_TEMP/runs" "$start"
          mv gpuperf.json "$RUNNER_TEMP/runs/$GITHUB_SHA-$GITHUB_RUN_ATTEMPT.json"
          cd "$RUNNER_TEMP/runs"
          git add .
          git commit -m "Keep the run of $GITHUB_SHA"
          # Another job may have pushed in the meantime.
          push() { git push origin HEAD:refs/heads/gpuperf-runs; }
          push || { git pull --rebase origin gpuperf-runs && push; }
      - name: Draw
        run: gpuperf history "$RUNNER_TEMP/runs" --html "$RUNNER_TEMP/site/index.html"
      - uses: actions/upload-pages-artifact@v5
        with:
          name: site-${{ github.run_attempt }}
          path: ${{ runner.temp }}/site

  publish:
    needs: keep
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment: github-pages
    steps:
      - uses: actions/deploy-pages@v5
        with:
          artifact_name: ${{ needs.keep.outputs.site }}

# Gates a pull request, and keeps the report in one comment on it.
# WARNING: this runs a pull request's code on your own machine. Use it in a private repository,
# or first read "Pull requests from forks" in docs/ci.md.
name: gpuperf
on: [pull_request, merge_group]
permissions:
  contents: read
concurrency:
  group: gpuperf-${{ github.ref }}
  cancel-in-progress: true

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
      - name: Gate
        run: pytest --gpuperf --gpuperf-device=cuda --gpuperf-json=gpuperf.json --gpuperf-markdown=gpuperf.md
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: gpuperf
          overwrite: true # a re-run finds the last attempt's
          path: gpuperf.*

  # A job of its own, so that the pull request's code never runs with a token that can write.
  comment:
    needs: gpuperf
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v8
        continue-on-error: true # an old report must be replaced even if there is no new one
        with:
          name: gpuperf
      - name: Comment
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
          COMMENTS: ${{ github.event.pull_request.comments_url }}
        run: |
          [ -f gpuperf.md ] || echo "gpuperf wrote no report. See the job's log." > gpuperf.md
          # A comment holds 65,536 characters. The failures come first.
          { echo '<!-- gpuperf -->'; head -c 65000 gpuperf.md; } > comment.md
          ours='.user.login == "github-actions[bot]" and (.body | startswith("<!-- gpuperf -->"))'
          earlier=$(gh api --paginate "$COMMENTS" --jq ".[] | select($ours) | .url" | tail -n 1)
          if [ -n "$earlier" ]; then
            gh api --silent --method PATCH "$earlier" --field body=@comment.md
          else
            gh api --silent "$COMMENTS" --field body=@comment.md
          fi

"""What git knows of the runs' commits."""

from collections.abc import Collection
from pathlib import Path

from ...checkout import git


def in_order(commits: Collection[str]) -> tuple[dict[str, int], set[str]]:
    """The place of each commit on the main line, and those that are on other branches.

    That line follows first parents, and is the one with the most runs. A branch that forked before
    a step would look like a step back, and its merge like that step again.
    """
    names = sorted(commit for commit in commits if commit.isalnum())
    listing = ["rev-list", "--topo-order", "--reverse", "--parents", "--ignore-missing"]
    lines = git.run(Path(), *listing, "HEAD", *names, "--").stdout.splitlines()
    parent: dict[str, str] = {}
    runs_so_far: dict[str, int] = {}
    for commit, *parents in map(str.split, lines):
        parent[commit] = parents[0] if parents else ""
        runs_so_far[commit] = runs_so_far.get(parent[commit], 0) + (commit in commits)
    # A branch that was merged is not the main line, however many runs it has.
    tips = parent.keys() - {earlier for line in lines for earlier in line.split()[1:]}
    line, commit = [], max(sorted(tips), key=runs_so_far.__getitem__, default="")
    while commit in parent:
        line.append(commit)
        commit = parent[commit]
    if not any(commit in commits for commit in line):
        line = list(reversed(parent))
    places = {commit: place for place, commit in enumerate(reversed(line))}
    return places, parent.keys() - places.keys()


def subjects(commits: Collection[str]) -> dict[str, str]:
    """Of those that are in this clone."""
    names = sorted(commit for commit in commits if commit.isalnum())
    listing = ["log", "--no-walk", "--ignore-missing", "--format=%H %s", *names, "--"]
    lines = git.run(Path(), *listing).stdout.splitlines() if names else []
    return {commit: subject for commit, _, subject in (line.partition(" ") for line in lines)}

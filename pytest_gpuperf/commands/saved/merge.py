"""The runs of CI shards, joined into one."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ...errors import GpuperfError
from ...judge import strict
from ...model import DEFAULT_TIMER, Key, Run
from ...reports import table


def merge(shards: Mapping[str, Run], allow: Sequence[str] = ()) -> Run:
    runs = list(shards.values())
    # A shard that measured nothing has met no hardware, and so chosen no baseline.
    measuring = {name: run for name, run in shards.items() if run.results} or shards
    committed = {name: run for name, run in shards.items() if run.commit}
    for field in ("commit", "hardware", "mode", "baseline"):
        known = committed if field == "commit" else measuring
        found = {str(getattr(run, field)): name for name, run in known.items()}
        if len(found) > 1:
            each = ", ".join(f"{value} in {name}" for value, name in found.items())
            raise GpuperfError(
                f"the shards differ in their {field}: {each}. Merge only the shards of one job; "
                "`gpuperf compare` lays others side by side."
            )
    first, is_strict = next(iter(measuring.values())), any(run.strict for run in runs)

    every = [result for run in runs for result in run.results]
    results = table.one_per_key(every)
    measured = {result.key[:2] for result in results}
    unvisited = set.intersection(*(set(run.unvisited) for run in measuring.values()))
    absent = unvisited.union(*(run.missing for run in runs))
    expected = {id for run in runs for id in run.expected}
    unmeasured = {id for run in runs for id in run.unmeasured}
    if first.mode == "against":  # no baseline lists the suite
        unrun = expected - unmeasured - {r.id for r in results} - {key.id for key in absent}
        absent |= {Key(id, DEFAULT_TIMER, "unknown") for id in unrun}
    missing = sorted(key for key in absent if key[:2] not in measured)

    problems = [f"{name}: {text}" for name, run in shards.items() for text in run.problems]
    if twice := [str(key) for key, n in Counter(r.key for r in every).items() if n > 1]:
        problems.append(f"more than one shard ran {table.some(twice, 3)}: check how they are split")
    if is_strict:
        stopped = (name for name, run in shards.items() if not run.complete and not run.fails)
        problems += [f"{name} was stopped before its end" for name in stopped]
        # What a strict shard found missing has failed it, or was allowed there.
        judged = {key for run in runs if run.strict for key in run.missing}
        left_out = [key for key in missing if key not in judged]
        problems += strict.problems(results, left_out, allow, "--allow", first.mode == "against")
    notes = list(dict.fromkeys(note for run in runs for note in run.notes))
    if failed := [name for name, run in shards.items() if run.fails]:
        notes.append(
            f"{table.some(failed, 3)} failed. Any --gpuperf option is for a shard's pytest"
        )
    return replace(
        first,
        strict=is_strict,
        complete=all(run.complete for run in runs),
        environment={name: value for run in runs for name, value in run.environment.items()},
        results=results,
        unvisited=sorted(unvisited),
        missing=missing,
        expected=sorted(expected),
        unmeasured=sorted(unmeasured),
        without_device=sorted({key for run in runs for key in run.without_device}),
        failed_tests=[test for run in runs for test in run.failed_tests],
        failure_messages={t: said for r in runs for t, said in r.failures_with_no_result.items()},
        problems=problems,
        notes=notes,
    )

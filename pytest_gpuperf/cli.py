"""The `gpuperf` command. Its exit status is 1 if a check fails, and 2 on bad input."""

import argparse
import io
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from .baselines import choose
from .commands.bisection.command import bisect
from .commands.doctor.report import examine
from .commands.history.runs import read_all
from .commands.history.trends import left_out, trends
from .commands.saved import compare, sources
from .commands.saved.accept import accept, baseline_of
from .commands.saved.merge import merge
from .devices import machine, registry
from .errors import DeviceUnavailable, GpuperfError
from .formats.files import write_text
from .inputs import manifest
from .judge.inputs import GateOptions
from .reports import github, history, html, outputs, side_by_side, spreadsheet, terminal
from .reports.text import log_safe, printable
from .units import count, parse_fraction

_AddArgument = Callable[..., object]


def _print(lines: Iterable[str]) -> None:
    try:
        print("\n".join(lines), flush=True)
    except BrokenPipeError:  # as under `| head`: the command still has its work and its status
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _say(*lines: str) -> None:
    _print(log_safe(printable(line)) for line in lines)


def _devices(_: argparse.Namespace) -> bool:
    lines = []
    for backend in registry.backends():
        try:
            found = registry.discover(backend)
            lines += [f"{i.spec:13} {'GPU' if i.is_gpu else 'CPU'}  {i.name}" for i in found]
        except DeviceUnavailable as error:
            lines.append(f"{backend:13} not usable: {' '.join(str(error).split())}")
    _say(*lines, "", f"auto chooses {registry.resolve('auto').spec}")
    if warning := machine.passed_over():
        _say(warning)
    return True


def _doctor(args: argparse.Namespace) -> bool:
    return examine(args.device, _say)


def _corpus(args: argparse.Namespace) -> bool:
    path: Path = args.manifest
    if args.action == "write":
        folder = manifest.corpus_folder(path)
        text = manifest.render(folder, path)
        write_text(path, text)
        _say(f"wrote {path}: {count(len(manifest.parse(text, path)), 'file')} of {folder}/")
        return True
    if not path.is_file():
        raise GpuperfError(f"there is no manifest {path}. Write it with `gpuperf corpus write`.")
    try:
        _say(f"{path}: {count(len(manifest.verify(path)), 'file matches', 'files match')}")
    except GpuperfError as error:
        _say(*str(error).splitlines())
        return False
    return True


def _locate(name: str, folder: Path) -> Path:
    if Path(name).is_file() or name.endswith((".json", ".jsonl")):
        return Path(name)
    return choose.named(name, folder, Path(), must_exist=True)


def _compare(args: argparse.Namespace) -> bool:
    given = [args.baseline, *args.files] if args.baseline else args.files
    paths = list(dict.fromkeys(_locate(name, args.baseline_dir) for name in given))
    if len(paths) < 2 and (len(given) > 1 or args.fail or args.strict or args.tolerance):
        raise GpuperfError("name at least two different runs or baselines")
    stems_differ = len({path.stem for path in paths}) == len(paths)
    every = [sources.read(path, path.stem if stems_differ else str(path)) for path in paths]
    tolerance = None if args.tolerance is None else parse_fraction(args.tolerance)
    options = GateOptions("compare", args.strict, args.allow)

    def view(base: sources.Source) -> side_by_side.View:
        if len(every) == 1:  # as it was judged
            return side_by_side.View(base.run.baseline or "baseline", {base.name: base.run})
        runs = {
            source.name: compare.judge(source, base, options, tolerance, is_gate=args.fail)
            for source in every
            if source is not base
        }
        said = base.run.problems + (base.run.notes if base.is_baseline else [])
        return side_by_side.View(base.name, runs, base.run, said)

    chosen = view(every[0])
    outputs.check_targets({kind: file for kind in ("html", "csv") if (file := getattr(args, kind))})
    if args.html:
        write_text(args.html, html.render([chosen, *map(view, every[1:])]))
    if args.csv:
        write_text(args.csv, spreadsheet.render(chosen))
    _print(side_by_side.render(chosen, shutil.get_terminal_size().columns, args.verbose))
    return not ((args.fail or args.strict) and any(run.fails for run in chosen.runs.values()))


def _history(args: argparse.Namespace) -> bool:
    saved, passed_over = read_all(args.paths)
    found = trends(saved)
    said = [*(f"passed over: {cause}" for cause in passed_over), *left_out(saved)]
    if args.html:
        outputs.check_targets({"html": args.html})
        write_text(args.html, html.render([], found, said))
    if said:
        _say(*said, "")
    _print(history.render(found, len(saved), shutil.get_terminal_size().columns, args.verbose))
    return True


def _bisect(args: argparse.Namespace) -> bool:
    return bisect(args.good, args.bad, args.pytest_args, _say)


def _merge(args: argparse.Namespace) -> bool:
    run = merge({str(path): sources.read_run(path) for path in args.runs}, args.allow)
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    report = terminal.render(run, shutil.get_terminal_size().columns, colour, args.verbose)
    _print(report + github.annotations(run, Path.cwd()))
    outputs.write(run, {kind: file for kind in outputs.RENDERERS if (file := getattr(args, kind))})
    github.append_summary(run)
    return not run.fails


def _accept(args: argparse.Namespace) -> bool:
    run = sources.read_run(args.run)
    if args.baseline:
        path = choose.named(args.baseline, args.baseline_dir, Path(), must_exist=False)
    else:
        path = baseline_of(run)
    _say(*accept(run, path, args.only, args.improvements))
    return True


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gpuperf", description="The tools of pytest-gpuperf.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(action: object, name: str, text: str, usage: str | None = None) -> _AddArgument:
        added = commands.add_parser(name, help=text, description=text, usage=usage)
        added.set_defaults(command=action)
        return added.add_argument

    file = {"metavar": "FILE", "type": Path}
    patterns = {"metavar": "PATTERN", "action": "append", "default": []}
    folder = {"metavar": "DIR", "type": Path, "default": "baselines", "help": "(baselines)"}

    command(_devices, "devices", "list the usable devices, and say why the others are not")

    add = command(_doctor, "doctor", "check the clocks and the noise of this machine")
    add("device", nargs="?", metavar="DEVICE", default="auto", help="such as cuda:1 (auto)")

    add = command(_corpus, "corpus", "write or check a SHA-256 manifest")
    add("action", choices=["write", "check"])
    add("manifest", type=Path, help="NAME.txt lists the folder NAME beside it, or else its own")

    add = command(_compare, "compare", "lay runs and baselines side by side")
    add("files", nargs="+", metavar="FILE", help="a run, a baseline or another tool's JSON")
    add("--baseline", metavar="NAME", help="the one to compare the others with (the first)")
    add("--baseline-dir", **folder)
    add("--tolerance", metavar="5%", help="in place of each result's own")
    add("--fail", action="store_true", help="exit with 1 on what is slower, or went unchecked")
    add("--strict", action="store_true", help="as --fail, for a strict run")
    add("--allow", **patterns, help="accept a slowdown, removal or change of inputs")
    add("--html", **file, help="write a self-contained page")
    add("--csv", **file, help="write a row per result and source")
    add("-v", "--verbose", action="store_true", help="list every result")

    add = command(_history, "history", "show each test's trend, its steps and its creep")
    add("paths", nargs="+", metavar="PATH", type=Path, help="a run, or a folder of them")
    add("--html", **file, help="write a self-contained page")
    add("-v", "--verbose", action="store_true", help="list every trend")

    usage = "gpuperf bisect GOOD [BAD] [-- PYTEST_ARGS]"
    add = command(_bisect, "bisect", "find the first slow commit", usage)
    add("good", metavar="GOOD", help="a commit that was fast")
    add("bad", metavar="BAD", nargs="?", default="HEAD", help="one that is slow (HEAD)")

    add = command(_merge, "merge", "join the runs of CI shards into one report and one verdict")
    add("runs", nargs="+", metavar="RUN", type=Path)
    add("--allow", **patterns, help="accept that no shard ran these entries")
    add("-v", "--verbose", action="store_true", help="list every result")
    for kind in outputs.RENDERERS:
        add(f"--{kind}", **file, help=f"write the run as {kind}")

    add = command(_accept, "accept", "take a run's figures into a baseline")
    add("run", type=Path)
    add("--baseline", metavar="NAME", help="the one to change (the one that the run used)")
    add("--baseline-dir", **folder)
    add("--only", **patterns, help="take only matching tests")
    add("--improvements", action="store_true", help="take only what got faster")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    # argparse would take the first of pytest's arguments for BAD.
    end = words.index("--") if words[:1] == ["bisect"] and "--" in words else len(words)
    args = _parser().parse_args(words[:end], argparse.Namespace(pytest_args=words[end + 1 :]))
    try:
        return 0 if args.command(args) else 1
    except KeyboardInterrupt:
        return 130
    except GpuperfError as error:
        lines = f"gpuperf: error: {error}".splitlines()
        print("\n".join(log_safe(printable(line)) for line in lines), file=sys.stderr)
        return 2

"""Command-line options and ini keys."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import pytest

from ..errors import GpuperfError

if TYPE_CHECKING:
    from ..reports.private import Private
    from ..settings import Settings

# Before any conftest has been imported.
BEGAN = time.time()
PRISTINE = pytest.StashKey[tuple[list[str], dict[str, str]]]()
HAS_ALIAS = pytest.StashKey[bool]()
OF_THE_PROJECT = pytest.StashKey[list[Any]]()
FAILED = pytest.StashKey[bool]()
T = TypeVar("T")

MARKER_HELP = (
    "gpuperf(tolerance=, budget=, devices=, cache=, clock=, variant=, reference=, ...): "
    "how this test's latency is measured and judged"
)
_TIMER_KEYS = {
    "tolerance": "smallest slowdown worth failing (5%%)",
    "floor": "smallest absolute slowdown worth failing (0)",
    "clock": "the clock to gate on: device or host",
    "cache": "warm, or cold: flushed before each call",
    "max_warmup": "longest warm-up (500ms)",
    "min_time": "sample for at least this long (100ms)",
    "max_time": "stop sampling after this long (250ms)",
    "min_samples": "take at least this many samples (5)",
    "watch": "also gate any of: memory first_call launches copies syncs compiles",
}
# name -> (default, help)
_RUN_KEYS = {
    "baseline": ("", "the baseline's name (the one recorded on this hardware)"),
    "baseline_dir": ("baselines", "the folder of baselines, from the rootdir (baselines)"),
    "device": ("auto", "the device to run on (auto)"),
    "strict": ("", "whether an unchecked latency fails (true where CI is set)"),
    "processes": ("5", "how many processes an update measures in (5)"),
    "at_once": ("", "the most fresh processes alive together (as many as the memory holds)"),
    "confirm_time": ("", "the most time spent confirming (600s, or ten times the tests' own)"),
    "timeout": ("300s", "how long a fresh process may stay silent (300s)"),
    "pairing": ("true", "whether a suspect takes turns with the code that its entry recorded"),
    "build": ("", "a shell command that builds the old code"),
    "install_old": (
        "false",
        "whether the old code gets its own versions of what it pins otherwise",
    ),
    "benchmark": ("false", "measure and gate the tests of pytest-benchmark and pytest-codspeed"),
    "junit": ("true", "whether figures go into JUnit XML as properties (true)"),
}
# Options of pytest with which it runs no test.
_DRY = (
    *("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test"),
    *("help", "version", "markers", "cacheshow"),
)
_SHORTEST_SECRET = 8
_REPORTS = ("json", "html", "markdown")


def declare(parser: pytest.Parser) -> None:
    add = parser.getgroup("gpuperf", "latency gate (write options as --name=value)").addoption
    add("--gpuperf", action="store_true", help="measure, judge and report latencies")
    add("--gpuperf-baseline", metavar="NAME", help="baselines/NAME.json, or a path to a .json file")
    add("--gpuperf-update", action="store_true", help="record or refresh the baseline")
    add("--gpuperf-prune", action="store_true", help="with an update, drop entries with no test")
    add("--gpuperf-benchmark", action="store_const", const="true", help=_RUN_KEYS["benchmark"][1])
    add("--gpuperf-profile", action="store_true", help="show where each timer's time goes")
    add("--gpuperf-against", metavar="REF", help="compare with a git ref or a folder, by turns")
    add(
        "--gpuperf-allow",
        metavar="PATTERN",
        action="append",
        default=[],
        help="accept any change in matching tests or, as 'PATTERN<=20%%', a slowdown up to that",
    )
    add(
        "--gpuperf-device",
        metavar="SPEC",
        help="auto, cpu, cuda[:N], opencl[:N or :name], torch[:device] or jax",
    )
    add("--gpuperf-tolerance", metavar="5%", help=_TIMER_KEYS["tolerance"])
    strictness: dict[str, Any] = {"dest": "gpuperf_strict", "action": "store_const"}
    add("--gpuperf-strict", const="true", help="fail unchecked latencies (as in CI)", **strictness)
    add("--gpuperf-no-strict", const="false", help="only list unchecked latencies", **strictness)
    for kind in _REPORTS:
        add(f"--gpuperf-{kind}", metavar="FILE", help=f"write the run as {kind}")
    for name, text in _TIMER_KEYS.items():
        parser.addini(f"gpuperf_{name}", text.replace("%%", "%"))
    for name, (default, text) in _RUN_KEYS.items():
        parser.addini(f"gpuperf_{name}", text, default=default)


def every(parser: pytest.Parser) -> list[Any]:
    """pytest has no public way to ask, and pytest 8 raises on a clash only later, as it parses."""
    return [option for group in [*parser._groups, parser._anonymous] for option in group.options]


def declared(parser: pytest.Parser) -> set[str]:
    return {name for option in every(parser) for name in option.names()}


def offer_baseline_alias(parser: pytest.Parser) -> bool:
    """Add `--baseline` unless the project has its own: a clash would stop every pytest run."""
    if "--baseline" in declared(parser):
        return False
    parser.getgroup("gpuperf").addoption(
        "--baseline", dest="gpuperf_baseline", metavar="NAME", help="short for --gpuperf-baseline"
    )
    return True


def value(config: pytest.Config, name: str) -> str:
    """The option if it was given, or else the ini key."""
    given = getattr(config.option, f"gpuperf_{name}", None)
    try:
        return str(config.getini(f"gpuperf_{name}") if given is None else given)
    except TypeError:
        raise GpuperfError(f"write the ini key gpuperf_{name} as a string, in quotes") from None


def parsed(config: pytest.Config, name: str, parse: Callable[[object], T]) -> T:
    try:
        return parse(value(config, name))
    except GpuperfError as error:
        raise GpuperfError(f"gpuperf_{name}: {error}") from None


def if_given(config: pytest.Config, name: str, parse: Callable[[object], T]) -> T | None:
    return parsed(config, name, parse) if value(config, name) else None


def flag(config: pytest.Config, name: str) -> bool:
    text = value(config, name).lower()
    if text not in ("true", "false"):
        raise GpuperfError(f"gpuperf_{name}: expected true or false, got {text!r}")
    return text == "true"


def is_strict(config: pytest.Config) -> bool:
    if value(config, "strict"):
        return flag(config, "strict")
    from ..settings import in_ci

    return in_ci()


def is_active(config: pytest.Config) -> bool:
    return asks_to_measure(config.option)


def asks_to_measure(given: Any) -> bool:
    implied = given.gpuperf_update or given.gpuperf_profile or given.gpuperf_benchmark
    return bool(given.gpuperf or implied or given.gpuperf_against is not None)


def takes_benchmarks(config: pytest.Config, given: Any) -> bool:
    return bool(given.gpuperf_benchmark) or flag(config, "benchmark")


def mode(config: pytest.Config) -> Literal["gate", "update", "against"]:
    if config.option.gpuperf_update:
        return "update"
    return "against" if config.option.gpuperf_against else "gate"


def is_dry(config: pytest.Config) -> bool:
    return any(getattr(config.option, name, False) for name in _DRY)


def that_choose_the_work(config: pytest.Config, *, own_too: bool = True) -> list[str]:
    """Those that a suggested command must repeat. The project's own may hold a secret."""
    valued = ["--gpuperf-device", "--gpuperf-tolerance", "-m", "-c", "-p", *["-o"] * own_too]
    flags = ["--gpuperf-benchmark"]
    for option in config.stash.get(OF_THE_PROJECT, []) if own_too else ():
        is_flag = str(option.attrs().get("action")).startswith(("store_", "count"))
        (flags if is_flag else valued).extend(option.names())
    found, typed = [], iter(map(str, config.invocation_params.args))
    for word in typed:
        if word in valued:
            found += [word, next(typed, "")]
        elif word in flags or word.partition("=")[0] in valued or word[:2] in valued:
            found.append(word)
    return found


def private(config: pytest.Config) -> "Private":
    from ..reports.private import Private

    secrets = set()
    for option in config.stash.get(OF_THE_PROJECT, []):
        given = getattr(config.option, option.dest, None)
        if given != option.attrs().get("default") and not option.attrs().get("choices"):
            secrets |= set(map(str, given if isinstance(given, list) else [given]))
    # A shorter one would blot ordinary words out.
    long = [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET]
    return Private(long, config.rootpath, that_choose_the_work(config, own_too=False))


def remarks(config: pytest.Config) -> list[str]:
    typed = any(str(arg).split("=")[0] == "--baseline" for arg in config.invocation_params.args)
    if typed and not config.stash.get(HAS_ALIAS, True) and not value(config, "baseline"):
        return ["--baseline is this project's own option: use --gpuperf-baseline"]
    return []


def check_inactive(config: pytest.Config) -> None:
    """An option that reads like a gate must not pass while nothing is measured."""
    for name in ("baseline", "prune", *_REPORTS):
        if getattr(config.option, f"gpuperf_{name}"):
            needs = "--gpuperf-update" if name == "prune" else "--gpuperf"
            raise GpuperfError(f"--gpuperf-{name} does nothing without {needs}. Add that.")
    if config.option.gpuperf_strict == "true":
        raise GpuperfError("--gpuperf-strict does nothing without --gpuperf. Add that.")
    if config.option.gpuperf_device:
        from ..devices.registry import resolve

        resolve(config.option.gpuperf_device)


def check_active(config: pytest.Config) -> None:
    option = config.option
    if option.gpuperf_prune and not option.gpuperf_update:
        raise GpuperfError("--gpuperf-prune does nothing without --gpuperf-update. Add that.")
    if option.gpuperf_against == "":
        raise GpuperfError("--gpuperf-against is empty: give it a ref or a folder")
    if option.gpuperf_against and (option.gpuperf_update or option.gpuperf_baseline):
        raise GpuperfError("--gpuperf-against uses no baseline: drop it, or the baseline options")


def timer_settings(config: pytest.Config) -> "Settings":
    from ..settings import Settings

    given = {name: text for name in _TIMER_KEYS if (text := value(config, name))}
    return Settings().overridden(given, "in the options or ini keys")


def at_once(config: pytest.Config) -> int:
    from ..policy import MOST_AT_ONCE
    from ..settings import parse_count

    return if_given(config, "at_once", parse_count) or MOST_AT_ONCE


def baseline_dir(config: pytest.Config) -> Path:
    return Path(os.path.normpath(config.rootpath / value(config, "baseline_dir")))

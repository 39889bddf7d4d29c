"""py-spy, which reads the stacks of other processes, and those of native code, from outside."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from ..devices.family import own_family
from ..devices.ports import ports_of
from ..model import Part, Profile
from .python import function_name, is_own

_PATIENCE_S = 10
_FRAME = re.compile(r"(.*) \((.*?)(?::(\d+))?\)")
# A thread in these modules is waiting, mostly for another thread or process that has the cause.
_WAITS = re.compile(r".*/(threading|queue|selectors|socket|ssl|connection|futures/thread)\.py")
_OURS = str(Path(__file__).parents[1]) + os.sep
_SYSTEM = ("/usr/", "/lib", "/opt/", sys.prefix, sys.base_prefix)


class Frame(NamedTuple):
    name: str
    file: str
    line: int


class Samples:
    """It is filled when the sampling ends."""

    def __init__(self) -> None:
        self.is_attached = False
        # By the Python function that ran, and the project's native one that it was in, if any.
        self.seconds: dict[tuple[str, str], float] = defaultdict(float)

    def add(self, recorded: str, taken_s: float, at_rest: set[Frame]) -> None:
        """Each line is a thread, its frames from the outermost on, and how often it stood so."""
        lines = [line.rpartition(" ") for line in recorded.splitlines()]
        by_thread = Counter[str]()
        for stack, _, times in lines:
            by_thread[stack.partition(";")[0]] += int(times)
        # The sampler may fall behind its rate, but sees the main thread every time.
        each_s = taken_s / max(by_thread.values(), default=1)
        for stack, _, times in lines:
            matches = filter(None, map(_FRAME.fullmatch, stack.split(";")[1:]))
            frames = [Frame(found[1], found[2], int(found[3] or 0)) for found in matches]
            if names := _charged_to(frames, at_rest):
                self.seconds[names] += int(times) * each_s

    def profile(self, requests: int) -> Profile:
        parts: dict[str, Part] = {}
        for (python, native), spent_s in self.seconds.items():
            parts.setdefault(native or python, Part(0, 0.0)).seconds += spent_s / max(requests, 1)
        return Profile(parts)


def _position(frames: Sequence[Frame]) -> Frame | None:
    """The innermost Python frame, outside the modules that only wait."""
    python = (frame for frame in frames[::-1] if frame.file.endswith(".py"))
    return next((frame for frame in python if not _WAITS.fullmatch(frame.file)), None)


def _charged_to(frames: Sequence[Frame], at_rest: set[Frame]) -> tuple[str, str] | None:
    python = [frame for frame in frames if frame.file.endswith(".py")]
    if not (position := _position(python)) or position in at_rest:
        return None
    if position is not python[-1]:
        return (f"wait in {function_name(*position[:2])}", "") if is_own(position.file) else None
    caller = next((frame for frame in python[::-1] if is_own(frame.file)), python[-1])
    below = frames[frames.index(python[-1]) + 1 :]
    named = (frame for frame in below[::-1] if not frame.name.startswith("0x"))
    native = next((frame for frame in named if _is_own_native(frame.file)), None)
    if not native and python[-1].file.startswith(_OURS):  # it waits for a load's clients
        return None
    return function_name(*caller[:2]), function_name(*native[:2]) if native else ""


def _is_own_native(file: str) -> bool:
    """A library or, if it has debugging information, a source file."""
    is_in_tree = file.startswith(os.getcwd() + os.sep) and not file.startswith(sys.prefix + os.sep)
    may_be_own = is_in_tree or "-packages/" in file or not file.startswith(_SYSTEM)
    return may_be_own and os.path.isfile(file) and is_own(file)


def has_native_code() -> bool:
    """Whether this process has loaded a library of the project's own."""
    with suppress(psutil.Error, AttributeError):  # macOS does not tell
        files = (each.path for each in psutil.Process().memory_maps())
        return any(file.endswith(".so") and _is_own_native(file) for file in files)
    return False


def of_a_service() -> AbstractContextManager[Samples]:
    """The servers that the test has started. With none, the service is in this process too."""
    own, *children = own_family()
    processes = children if ports_of(children) else [own, *children]
    return of([process.pid for process in processes if process is own or not _is_a_keeper(process)])


def _is_a_keeper(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return any(word.startswith(_OURS + "processes") for word in process.cmdline())
    return True


@contextmanager
def of(pids: Sequence[int]) -> Iterator[Samples]:
    """It leaves out the processes that are not Python's, or that it may not attach to."""
    samples = Samples()
    spy = shutil.which("py-spy", path=sysconfig.get_path("scripts")) or shutil.which("py-spy")
    with ExitStack() as stack:
        for pid in pids if spy else ():
            with suppress(subprocess.SubprocessError):
                stack.enter_context(_recording(str(spy), pid, samples))
                samples.is_attached = True
        yield samples


@contextmanager
def _recording(spy: str, pid: int, samples: Samples) -> Iterator[None]:
    target = ["--pid", str(pid), "--full-filenames"]
    # Where threads stand with no request under way, they only wait for one.
    dump = [spy, "dump", "--json", *target]
    threads = json.loads(subprocess.check_output(dump, stderr=subprocess.PIPE, timeout=_PATIENCE_S))
    resting = (thread["frames"][::-1] for thread in threads if not thread["active"])
    stacks = ([Frame(f["name"], f["filename"], f["line"]) for f in frames] for frames in resting)
    at_rest = set(filter(None, map(_position, stacks)))
    native = ["--native"] if sys.platform == "linux" else []
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "stacks")
        command = [spy, "record", "--format=raw", "--idle", "--threads", *native, *target]
        command.append(f"--output={output}")
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as recorder:
            assert recorder.stdout
            recorder.stdout.readline()  # it has attached
            began = time.monotonic()
            try:
                yield
            finally:
                taken_s = time.monotonic() - began
                recorder.send_signal(signal.SIGINT)
                with suppress(subprocess.TimeoutExpired):
                    recorder.communicate(timeout=_PATIENCE_S)
                recorder.kill()
        if output.exists():
            samples.add(output.read_text(errors="replace"), taken_s, at_rest)

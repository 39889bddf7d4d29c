"""What a script's calls are named, and which of them are variants of one job."""

import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import count, takewhile
from traceback import walk_stack
from types import FrameType

from ..model import Variant
from ..reports.text import printable
from .parameters import label, of_frame

_PROVIDER = re.compile(r"(.*_)?(provider|impl|implementation|backend|variant)")
_REFERENCE = re.compile(r"(py)?torch|huggingface|cublas|baseline|ref(erence)?|eager|naive", re.I)
_NEEDS_ITS_KEY = re.compile(r"[-\d].*|True|False")
_SIZE = re.compile(r".*=\d[\dx.]*")
_NUMBER = re.compile(r" #\d+$")
_OURS = os.path.dirname(__file__) + os.sep
_INSTALLED = re.compile(r"[/\\](site-packages|dist-packages|lib[/\\]python3[.\d]+)[/\\]")


def callers() -> list[FrameType]:
    """From the script's top level inwards."""
    frames = (frame for frame, _ in walk_stack(sys._getframe()))
    inside = takewhile(lambda frame: frame.f_globals.get("__name__") != "runpy", frames)
    return [frame for frame in inside if not frame.f_code.co_filename.startswith(_OURS)][::-1]


class Names:
    def __init__(self) -> None:
        # Each with its group, its case and its provider, which may be empty.
        self.given: dict[str, tuple[str, str, str]] = {}

    def add(self, script: str, labels: Mapping[str, object]) -> str:
        """Name the call that the script is making."""
        title, parameters = _parameters(script)
        parameters |= labels
        words = {
            key: printable(f"{key}={text}" if _NEEDS_ITS_KEY.fullmatch(text) else text)
            for key, value in parameters.items()
            if (text := label(value))
        }
        parts = list(dict.fromkeys([printable(title), *words.values()]))
        plain = " ".join(parts)
        numbered = (plain if number == 1 else f"{plain} #{number}" for number in count(1))
        name = next(each for each in numbered if each not in self.given)
        provider = next((words[key] for key in words if _PROVIDER.fullmatch(key)), "")
        # Sizes are the cases of a group. Anything else, such as a direction, is another job.
        sizes = [part for part in parts if part != provider and _SIZE.fullmatch(part)]
        group = " ".join(part for part in parts if part not in (provider, *sizes))
        self.given[name] = group + name.removeprefix(plain), " ".join(sizes), provider
        return name

    def variants(self, test: str) -> dict[str, Variant]:
        providers: dict[str, list[str]] = defaultdict(list)
        for group, _, provider in self.given.values():
            providers[group] += [provider] if provider else []
        references = {
            group: min(filter(_REFERENCE.match, names), key=len, default=names[0])
            for group, names in providers.items()
            if len(set(names)) > 1
        }
        # Calls that only their order tells apart cannot be matched if a provider skipped one.
        calls = Counter(
            (_NUMBER.sub("", group), case, who) for group, case, who in self.given.values()
        )
        numbers = Counter(job for job, _ in {(key[:2], number) for key, number in calls.items()})
        uneven = {job for job in numbers if numbers[job] > 1}
        return {
            name: Variant(f"{test} {group}", case, provider, references[group])
            for name, (group, case, provider) in self.given.items()
            if provider and group in references and (_NUMBER.sub("", group), case) not in uneven
        }


def _parameters(script: str) -> tuple[str, dict[str, object]]:
    title, found, declared = script, dict[str, object](), None
    for frame in callers():
        values = frame.f_locals
        if frame.f_globals.get("__name__") == "triton.testing" and "x_args" in values:
            bench = values["bench"]  # under perf_report
            title = bench.plot_name or script
            declared = {**bench.args, **values["kwargs"], **values["x_args"]}
            found |= {**declared, bench.line_arg: values["y"]}
        elif not _INSTALLED.search(frame.f_code.co_filename):
            found |= of_frame(frame, with_arguments=declared is None)
    return title, found

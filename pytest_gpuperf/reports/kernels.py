"""What another compiler changed in each kernel."""

from collections.abc import Iterator, Mapping, Sequence

from ..model import Key, Result
from ..units import count
from .table import Table


def upgrade(results: Sequence[Result], names: Mapping[Key, str]) -> Iterator[Table]:
    found = {names[result.key]: result.recompiled for result in results if result.recompiled}
    versions = "; ".join(sorted({each.versions for each in found.values()}))
    rows = [[name, ", ".join(each.changes)] for name, each in found.items() if each.changes]
    title = f"another compiler ({versions}): {len(rows)} of {count(len(found), 'kernel')} changed"
    if found:
        yield Table("Kernels", title, [["kernel", "what changed"], *(rows or [["all", "nothing"]])])

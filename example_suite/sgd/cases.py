"""The 54 cases of MIOpen's SGD benchmark.

Its timings, also in cases.csv, are not used: read as nanoseconds, one implies 12 TB/s.
"""

import csv
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Case:
    shape: tuple[int, ...]
    weight_decay: float
    strided: bool

    def __str__(self) -> str:
        return "x".join(map(str, self.shape)) + "-strided" * self.strided


with Path(__file__).with_name("cases.csv").open() as file:
    ALL = [
        (
            Case(
                tuple(map(int, row["shape"].split("x"))),
                float(row["weight_decay"]),
                row["layout"] != "contiguous",
            ),
            row["dtype"],
        )
        for row in csv.DictReader(file)
    ]


def is_default(case: Case, dtype: str) -> bool:
    return case.shape == (768, 768) or (str(case), dtype) == ("9521x512", "float32")

"""The figures of the requests that were served."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, median

import numpy as np

from ... import policy
from .batch import Served


@dataclass
class Summary:
    # Each is a result, by the last part of its name.
    values: dict[str, float]
    # Of streams: what all the results carry, and what `gap_p99` gates too.
    shape: dict[str, float] = field(default_factory=dict)
    longest_gap_s: float = 0.0


def summary_of(served: Sequence[Served], taken_s: float) -> Summary:
    p50, p99 = map(float, np.quantile([one.total_s for one in served], [0.5, 0.99]))
    values = {"p50": p50, "p99": p99, "throughput": len(served) / taken_s}
    firsts_s, means_s, gaps_s, lengths, items, uneven = [], [], [], [], 0, 0
    for due, stream in ((one.due, one.stream) for one in served if one.stream):
        every = np.asarray(stream.tokens, int)
        moments, tokens = np.asarray(stream.moments)[every > 0], every[every > 0]
        firsts_s.append(float(moments[0] - due))
        lengths.append(int(tokens.sum()))
        items, uneven = items + len(every), uneven + int((every != 1).sum())
        if len(tokens) > 1:  # the tokens of one item share the gap before it
            gaps_s.append(np.repeat(np.diff(moments) / tokens[1:], tokens[1:]))
            means_s.append(float(gaps_s[-1].mean()))
    if not lengths:
        return Summary(values)
    values |= {
        "first_item": median(firsts_s),
        "per_item": median(means_s or [0]),
        "first_item_p99": float(np.quantile(firsts_s, 0.99)),
        "gap_p99": float(np.quantile(np.concatenate(gaps_s), 0.99)) if gaps_s else 0.0,
        "items_per_s": sum(lengths) / taken_s,
    }
    shape = {policy.STREAM_LENGTH: fmean(lengths), policy.UNEVEN_ITEMS: uneven / items}
    return Summary(values, shape, median([float(each.max()) for each in gaps_s] or [0]))

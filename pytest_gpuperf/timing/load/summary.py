"""The figures of the requests that were served."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, median

import numpy as np

from ... import policy
from ...model import SHARES
from .batch import Served

_P50, _P99 = SHARES.index(0.5), SHARES.index(0.99)


@dataclass
class Figure:
    value: float
    # Of the times that it is a percentile of, the one at each of `SHARES`.
    distribution_s: list[float] = field(default_factory=list)
    # Of streams: their shape, and what else it gates.
    further: dict[str, float] = field(default_factory=dict)


def summary_of(served: Sequence[Served], taken_s: float) -> dict[str, Figure]:
    """Each is a result, by the last part of its name."""
    totals_s = np.quantile([one.total_s for one in served], SHARES).tolist()
    found = {"p50": Figure(totals_s[_P50], totals_s), "p99": Figure(totals_s[_P99], totals_s)}
    found["throughput"] = Figure(len(served) / taken_s)
    firsts_s, means_s, longest_s, gaps_s, shares, lengths = [], [], [], [], [], []
    items = uneven = 0
    for due, stream in ((one.due, one.stream) for one in served if one.stream):
        every = np.asarray(stream.tokens, int)
        moments, tokens = np.asarray(stream.moments)[every > 0], every[every > 0]
        firsts_s.append(float(moments[0] - due))
        lengths.append(int(tokens.sum()))
        items, uneven = items + len(every), uneven + int((every != 1).sum())
        if len(tokens) > 1:  # the tokens of one item share the gap before it
            between_s = np.diff(moments)
            gaps_s.append(between_s / tokens[1:])
            shares.append(tokens[1:])
            means_s.append(float(between_s.sum() / tokens[1:].sum()))
            # A stall may end in one large item, whose tokens would share it away.
            stall_s = between_s.max() - np.median(between_s) + np.median(gaps_s[-1])
            longest_s.append(float(max(gaps_s[-1].max(), stall_s)))
    if not lengths:
        return found
    first_s = np.quantile(firsts_s, SHARES).tolist()
    gap_s = _at_each_share(np.concatenate(gaps_s), np.concatenate(shares)) if gaps_s else []
    found |= {
        "first_item": Figure(median(firsts_s), first_s),
        "per_item": Figure(median(means_s or [0])),
        "first_item_p99": Figure(first_s[_P99], first_s),
        "gap_p99": Figure(gap_s[_P99] if gap_s else 0.0, gap_s),
        "items_per_s": Figure(sum(lengths) / taken_s),
    }
    shape = {policy.STREAM_LENGTH: fmean(lengths), policy.UNEVEN_ITEMS: uneven / items}
    shape[policy.SHORTEST] = min(lengths) if len(lengths) == len(served) else 0
    for figure in found.values():
        figure.further |= shape
    found["gap_p99"].further[policy.LONGEST_GAP] = median(longest_s or [0])
    return found


def _at_each_share(values: np.ndarray, counts: np.ndarray) -> list[float]:
    """As if each value were there so many times, which may be too many to hold."""
    order = np.argsort(values)
    ends = np.cumsum(counts[order])
    place, share = np.divmod(np.array(SHARES) * (ends[-1] - 1), 1)
    low, high = values[order[np.searchsorted(ends, [place + 1, np.minimum(place + 2, ends[-1])])]]
    return list(map(float, low + share * (high - low)))

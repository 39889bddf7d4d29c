"""The data that passes between layers, and into baseline and run files.

Measurement -> Entry -> Comparison -> Result -> Run -> reports, update
"""

from .assignment import AGAIN, BRIEFLY, Assignment
from .basics import (
    BYTES_COPIED,
    COMPILES,
    COUNTS,
    DEFAULT_TIMER,
    SHORTEST_S,
    STATISTIC_NAMES,
    Clock,
    Hardware,
    Key,
    Part,
    Profile,
    Record,
    Scalar,
    Seconds,
    Statistic,
    Times,
    Verdict,
    net_s,
)
from .comparison import VALUE, Comparison, Method, Metric, Outcome
from .entry import (
    BASELINE_FORMAT,
    COLD_FIRST_CALL,
    MOST,
    PROBE,
    Baseline,
    Entry,
    Recording,
    changed_software,
    environment_of,
)
from .kernels import (
    FLOAT32,
    FLOAT64,
    KERNEL_FIGURES,
    MATRIX,
    MULTIPLY_ADDS,
    RECURSION,
    TOLD_APART,
    FormerReading,
    Recompiled,
    without_versions,
)
from .measurement import SHARES, Doubt, Measurement, SpeedUp, Telemetry, Trial, Variant, busy
from .run import RECOUNTED, RUN_FORMAT, Result, Run

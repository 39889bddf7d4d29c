"""The numbers of the rule, each with its reason. docs/verdicts.md explains the rule."""

# The vote. If a clean pair votes wrongly one time in ten, 1 in 6,500 clean tests reaches red.
RED_VOTES, GREEN_VOTES = 4, 2
# A change right at the tolerance would vote for ever.
MOST_PAIRS = 16
# False alarms add up over a suite, so a large one needs another vote.
LARGE_SUITE = 300
# Pairs err more often at a fine tolerance, or if noisy sides take no turns. Each adds these votes.
FINE_TOLERANCE, NOISY_VOTES = 0.04, 2
# A suspect that is past its limit by this factor will probably need all the votes for red.
FAR = 1.4
# With no old code, the best of so many is likely to have met a quiet moment.
FALLBACK_PROCESSES = 8
# Processes that may be spent on waiting out a disturbance.
RETRIES = 2

# Limits, in tolerances. The steadiest figure gets one; these catch what hits only some calls.
TOLERANCES_OF = {"median": 3, "p90": 6, "mean": 4}
# A load's figures are medians or worse, and its pairs take few turns.
LOAD_TOLERANCES = {"p50": 3, "p99": 6, "throughput": 3, "first_item": 3, "per_item": 3}
# Baselines from before streams were counted in tokens lack these.
TOKEN_TOLERANCES = {"first_item_p99": 6, "gap_p99": 6, "items_per_s": 3}
LOAD_TOLERANCES |= TOKEN_TOLERANCES
LOAD_TURNS = 10
# Among the values of streams: their mean and least length, the share of items that are not one
# token, and the typical longest gap. One stall in a long answer is too rare for a p99 of all gaps.
STREAM_LENGTH, SHORTEST = "tokens", "fewest tokens"
UNEVEN_ITEMS, LONGEST_GAP = "uneven items", "longest gap"
LONGEST_GAP_LIMIT, LONGEST_GAP_FLOOR_S = 1.0, 0.005
# Streams are another job if their length moved by this share, and by so many times what it does
# between processes. So many pairs show that.
LENGTH_LIMIT, LENGTH_SPREADS, LENGTH_PAIRS = 0.03, 2, 3
# A few streams that break off hardly move the mean. Where none was shorter than this share of the
# mean, one that has only this share of the shortest's length has broken off.
BROKEN_OFF = 0.8
# The device's clock is blind to work on the host, so the caller's wait is judged too. A launch
# jitters by microseconds, and an entry's wait is another's altogether beside another CPU.
HOST_FLOOR_S, OTHER_CPU_LIMIT = 10e-6, 2.0
# A call is bound by the host if its caller waits this many times what the device works.
HOST_BOUND = 1.5
# The host's clock speaks for a slowdown if it lost this many times what the device's did.
MORE_ON_THE_HOST = 3
# The host's clock takes over if the device's gained this share, and the host under that of it.
GAIN_THAT_MAY_HAVE_MOVED, GAIN_THAT_THE_HOST_SHARES = 0.2, 0.25
# Readings that differ by one tick may be of the same work.
TICKS = 1.5
# Allocators round, and a first call is a single reading in each process.
MEMORY_LIMIT, MEMORY_FLOOR_BYTES = 0.10, 2**16
FIRST_CALL_LIMIT, FIRST_CALL_FLOOR_S = 1.0, 0.02
# What a cache on disk at least saves of a first call.
CACHE_FACTOR = 3
# Summing in another order can multiply an error a few times; a narrower type, by thousands.
ERROR_GROWTH, NEGLIGIBLE_ERROR = 20, 1e-12
# A gain this large is more often a cache than an optimisation.
SUSPICIOUS_GAIN = 10

# Probes are coarse. They show a changed machine from the first factor on, and a test may move by
# the second factor more than they do.
PROBE_NOISE, UNEXPLAINED = 1.05, 1.5
# Probes this much slower than their best show a slow spell, in which they say little of how slow.
SLOW_SPELL = 1.25
# With no old code, an entry's own spread excuses up to this much. Fewer processes cannot show
# their spread, so all of it is assumed.
PROCESSES_THAT_SHOW_NOISE, MOST_NOISE = 3, 0.1
# The noise that another tool's file shows widens a limit up to this. Wider, it would check nothing.
MOST_NOISE_OF_A_FILE = 0.3
# Other jobs are background noise below the first share of the CPU, and from the second on leave
# even undisturbed calls too slow to record.
LOAD_THAT_MATTERS, TOO_LOADED_TO_RECORD = 1 / 3, 2 / 3
# A quota or a hypervisor stops our own threads, where other jobs may run beside them.
LOSS_THAT_MATTERS = 0.15
# Calls that nothing interrupted still share caches and memory with the other jobs.
LOAD_MARGIN = 1.3

# Enough calls for the mean to show a stall that hits one in a hundred.
CALLS_FOR_THE_MEAN = 100
# A mean within so many tolerances of the median has no stall in it that could pass its limit.
EVEN = 3
# Some work is done only on every fourth or tenth call, as in gradient accumulation and logging.
# Watched counts have time to show it twice, since what happens only once is no part of the call.
CALLS_FOR_MEMORY, CALLS_FOR_COUNTS = 10, 20
# Slow calls cannot have that many. They get enough for one in twenty, if that fits the time.
SLOW_CALLS, SLOW_CALLS_S = 40, 2.0
# A turn is shorter than the machine's changes of speed, and longer than a switch of process.
TURN_S = 0.003
# A pair takes turns until its median ratio is clearly on one side of the tolerance.
LEAST_TURNS, MOST_TURNS = 6, 60
# Calls so slow that a pair has taken this long get only a few turns.
FEW_TURNS, SLOW_PAIR_S = 8, 10
# A program's turn is a run of it, and one that is slow to start gets only a few.
PROGRAM_TURN_S, PROGRAM_TURNS = 0.01, 3
# With no gpuperf_confirm_time: this long, or so many times the run's own tests if that is more.
CONFIRM_S, CONFIRM_RUNS = 600, 10
# Fresh processes may fill this share of the free memory, and be this many, unless
# gpuperf_at_once says otherwise.
USABLE_MEMORY, MOST_AT_ONCE = 0.8, 48
# Some waves may be lost to a disturbance, or to processes that cannot live together.
SPARE_WAVES = 4
# Sides start again whenever they turn out to share a cache, or to need other packages.
MOST_RESTARTS = 100
# The most time that a fresh process spends on the untimed tests before a suspect.
UNTIMED_REPLAY_S = 30

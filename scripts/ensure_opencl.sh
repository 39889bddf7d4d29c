#!/usr/bin/env bash
# scripts/ensure_opencl.sh VENV
# The PoCL wheel cannot compile for a CPU that is much newer than it, such as AMD's Zen 5.
# There, add the one other OpenCL runtime that pip can install: Intel's.
set -euo pipefail
venv=$(cd "$1" && pwd)

if [[ $("$venv/bin/gpuperf" devices) == *"PoCL is older than the CPU"* ]]; then
    echo "The PoCL wheel cannot compile for this CPU: adding Intel's OpenCL runtime to $1"
    "$venv/bin/pip" install --quiet intel-opencl-rt==2026.2.1 intel-cmplr-lib-rt==2026.2.1
    # Its own .icd file names a path that does not exist.
    drivers=("$venv"/lib/python*/site-packages/pyopencl/.libs)
    echo "$venv/lib/libintelocl.so" > "${drivers[0]}/intel.icd"
fi

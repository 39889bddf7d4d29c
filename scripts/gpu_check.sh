#!/usr/bin/env bash
# The checks that need a GPU: scripts/gpu_check.sh [DEVICE]
# It runs from a plain checkout with no network. Results land in $OUT (build/gpu-check).
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3} device=${1:-cuda} out=${OUT:-build/gpu-check}
export PYTHONPATH="$PWD:$PWD/build/gpu-site" ORT_DISABLE_TELEMETRY=1
mkdir -p "$out"

for module in filelock markupsafe jinja2 ml_dtypes msgspec psutil tabulate; do
    if ! "$python" -c "import $module" 2> /dev/null; then
        echo "$module is missing: taking it from the folder that \`make wheelhouse\` fills"
        "$python" -m pip install --quiet --no-index --no-deps --find-links wheelhouse \
            --target build/gpu-site "$module"
    fi
done

# One failure must not hide what the later steps would find.
status=0
suite=("$python" -m pytest -q "--gpuperf-device=$device")
"$python" -m pytest_gpuperf doctor "$device" | tee "$out/doctor.txt" || status=1
"$python" -m pytest -q -rs tests/test_device_contract.py || status=1
"${suite[@]}" --gpuperf-update "--gpuperf-json=$out/recorded.json" || status=1
"${suite[@]}" --gpuperf --gpuperf-strict "--gpuperf-html=$out/gated.html" || status=1
"$python" benchmarks/timers.py "$device" | tee "$out/timers.md" || status=1
cp -r baselines "$out"
exit $status

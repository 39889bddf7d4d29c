#!/usr/bin/env bash
# scripts/check_wheel.sh UV
# A built wheel, installed outside the checkout, must record, gate and draw its page.
set -euo pipefail
uv=$(realpath "$1") root=$(realpath "$(dirname "$0")/..") scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$uv" build --quiet --wheel --out-dir "$scratch/dist" "$root"
cd "$scratch"
"$uv" venv --quiet --python python3 venv
"$uv" pip install --quiet --compile-bytecode --python venv dist/*.whl

mkdir project && cd project
# Other checks run beside this one, and their load must not count.
cp "$root/tests/doubles/unloaded.py" conftest.py
export GPUPERF_LOCK_DIR=$scratch
takes() {
    printf 'import time\ndef test_wait(gpu_timer): gpu_timer(lambda: time.sleep(%s))\n' "$1" > test_it.py
}
gate() { ../venv/bin/pytest -q -o gpuperf_processes=2 --gpuperf-tolerance=100% "$@"; }
takes 0.002
gate --gpuperf-update
git init --quiet && git add . && git -c user.name=check -c user.email=check@invalid commit -qm Record
gate --gpuperf --gpuperf-strict
takes 0.05
if gate --gpuperf --gpuperf-json=run.json --gpuperf-html=run.html > /dev/null; then
    echo "the installed wheel passed a test that is 25 times as slow" >&2
    exit 1
fi
grep -Eq '"verdict": ?"regressed"' run.json
test -s run.html

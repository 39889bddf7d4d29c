#!/usr/bin/env bash
# scripts/rehearse_gpu_check.sh [--quick] [STAGE...]
# Runs the GPU check on the CPU, as a bare machine would meet it: from a copy with no .git, with
# neither the plugin nor msgspec installed, and with no network if this user may unshare it.
set -euo pipefail
cd "$(dirname "$0")/.."
venv=$PWD/.venv bare=$(mktemp -d)
trap 'rm -rf "$bare"' EXIT

mkdir "$bare/tree"
git ls-files -z --cached --others --exclude-standard |
    tar --create --null --files-from=- --ignore-failed-read | tar --extract --directory="$bare/tree"
version=$("$venv/bin/python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
"$venv/bin/python" -m gpu_check.luggage "$version" "$bare/tree/wheelhouse"

"$venv/bin/python" -m venv --without-pip "$bare/venv"
find "$venv/lib/python$version/site-packages" -mindepth 1 -maxdepth 1 \
    ! -name '*pytest_gpuperf*' ! -name 'msgspec*' \
    -exec ln -s --target-directory="$bare/venv/lib/python$version/site-packages" {} +

# Even a machine with no network has a loopback, on which ranks meet.
offline=(unshare --net --map-root-user sh -c 'ip link set lo up && exec "$@"' sh)
"${offline[@]}" true 2> /dev/null || offline=()
out=$PWD/build/gpu-rehearsal
rm -rf "$out"
cd "$bare/tree"
"${offline[@]}" "$bare/venv/bin/python" -m gpu_check --rehearse --out="$out" "$@"

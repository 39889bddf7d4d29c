#!/usr/bin/env bash
# scripts/check_requirements.sh UV
# Each set of requirements must resolve from the public index alone. uv reads none of pip's
# configuration, so a wheel that only this machine has cannot hide a conflict.
set -euo pipefail
cd "$(dirname "$0")/.."

for requirements in requirements/*.txt; do
    "$1" pip compile --quiet --no-config "$requirements" pyproject.toml --extra pocl > /dev/null
done

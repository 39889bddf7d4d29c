#!/usr/bin/env bash
# scripts/check_requirements.sh UV
# Each set of requirements must resolve from the public index alone. uv reads none of pip's
# configuration, so a wheel that only this machine has cannot hide a conflict.
set -euo pipefail
cd "$(dirname "$0")/.."

for requirements in requirements/*.txt; do
    "$1" pip compile --quiet --no-config "$requirements" pyproject.toml --extra pocl > /dev/null
done

# Each set of extras in docs/devices.md, beside the PyTorch that it names there.
beside() {
    local resolved
    resolved=$(printf '.[%s]\n%s\n' "$2" "$3" | "$1" pip compile --quiet --no-config --no-annotate -)
    if grep -q cudnn-cu12 <<< "$resolved" && grep -q cudnn-cu13 <<< "$resolved"; then
        echo "[$2] beside $3 installs two cuDNNs, which overwrite each other" >&2
        return 1
    fi
    if grep -qE '^torch==(1\.|2\.[0-8]\.)' <<< "$resolved"; then
        echo "[$2] beside $3 falls back to an old PyTorch" >&2
        return 1
    fi
}
for extras in cuda,cupti,history,compiler triton cuda,onnx-gpu onnx-gpu opencl,onnx pocl,onnx; do
    beside "$1" "$extras" 'torch>=2.11'
done
for extras in cuda12 cuda12,cupti cuda12,onnx; do
    beside "$1" "$extras" 'torch<2.11'
done

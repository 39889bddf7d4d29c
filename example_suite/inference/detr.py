"""DETR with transformers' own ResNet, since its published configuration needs timm."""

import json
import re
from pathlib import Path
from typing import Any

# From the names of the published weights to those of that model, in this order.
_RENAMED = {
    r"conv_encoder\.model\.(conv|bn)1": r"model.embedder.embedder.\1",
    r"conv_encoder\.model\.layer(\d)": lambda m: f"model.encoder.stages.{int(m[1]) - 1}.layers",
    r"\.(conv|bn)(\d)": lambda m: f".layer.{int(m[2]) - 1}.{m[1]}",
    r"downsample\.0": "shortcut.conv",
    r"downsample\.1": "shortcut.bn",
    r"\.conv\.": ".convolution.",
    r"\.bn\.": ".normalization.",
    r"\.out_proj\.": ".o_proj.",
    r"\.(fc\d)\.": r".mlp.\1.",
}


def load(config: Path, weights: Path) -> Any:
    import transformers
    from safetensors.torch import load_file

    backbone = transformers.ResNetConfig(out_features=["stage4"])
    labels = {
        int(number): name for number, name in json.loads(config.read_text())["id2label"].items()
    }
    model = transformers.DetrForObjectDetection(
        transformers.DetrConfig(backbone_config=backbone, id2label=labels)
    )
    tensors = {name: t for name, t in load_file(weights).items() if "num_batches" not in name}
    for pattern, replacement in _RENAMED.items():
        tensors = {re.sub(pattern, replacement, name): t for name, t in tensors.items()}
    model.load_state_dict(tensors)
    return model.eval().requires_grad_(False)

"""Counting a kernel's instructions by class, from either vendor's assembly."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

from ..model import FLOAT32, FLOAT64, MATRIX, MULTIPLY_ADDS

_ATOMIC, _LOCAL = "atomic instructions", "local-memory instructions"
# Conversions are no float64 work: printf makes them too. HFMA2.MMA is no matrix instruction.
_NVIDIA = {
    MATRIX: r"[A-Z]*MMA\b",
    FLOAT64: r"D(ADD|MUL|FMA|SETP|MNMX|MMA)\b",
    FLOAT32: r"F(ADD|MUL|FMA)",
    MULTIPLY_ADDS: r"[FH]FMA|IDP\b",
    _ATOMIC: r"(ATOM[GS]?|REDG?|UTMAREDG|UBLKRED)\b",
    _LOCAL: r"(LDL|STL)\b",
    "bulk loads": r"UTMALDG\b",
    "bulk stores": r"UTMASTG\b",
}
_AMD = {
    MATRIX: r"v_(mfma|smfmac|wmma|swmmac)_",
    FLOAT64: r"v_(?!cvt_)\w*_f64",
    FLOAT32: r"v_(pk_|dual_)?(add|sub|mul|fma)\w*_f32",
    MULTIPLY_ADDS: r"v_(pk_|dual_)?(fma\w*_b?f(16|32)|dot)",
    _ATOMIC: r"(global|buffer|flat)_atomic_|ds_(pk_add|add|sub|min|max|and|or|xor|cmpst|\w*xchg)",
    _LOCAL: r"scratch_",
}
_AMD_BITS = {"byte": 8, "short": 16, "dword": 32}


def counted(opcodes: Sequence[str], classes_of: Callable[[str], list[str]]) -> Counter[str]:
    counts = Counter({"instructions": len(opcodes), MATRIX: 0, FLOAT64: 0})
    counts.update(name for opcode in opcodes for name in classes_of(opcode))
    return counts


@cache
def of_nvidia(opcode: str) -> list[str]:
    classes = [name for name, pattern in _NVIDIA.items() if re.match(pattern, opcode)]
    if re.match(r"(LDG?|STG?|LDGSTS)\b", opcode):
        width = re.search(r"\.[US]?(8|16|64|128|256)\b", opcode)
        classes.append(_access(opcode.startswith("LD"), int(width[1]) if width else 32))
    return classes


@cache
def of_amd(opcode: str) -> list[str]:
    classes = [name for name, pattern in _AMD.items() if re.match(pattern, opcode)]
    if access := re.match(r"(?:global|buffer|flat)_(load|store)_(.*)", opcode):
        if words := re.search(r"(byte|short|dword)(?:x(\d))?", access[2]):
            bits = _AMD_BITS[words[1]] * int(words[2] or 1)
        else:  # RDNA gives the bits themselves
            bits = int(width[1]) if (width := re.search(r"[biu](\d+)$", opcode)) else 32
        classes.append(_access(access[1] == "load", bits))
    return classes


def _access(is_load: bool, bits: int) -> str:
    return f"{bits}-bit {'loads' if is_load else 'stores'}"

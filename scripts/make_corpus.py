"""Makes the example suite's images, their known text and their manifest.

    python scripts/make_corpus.py PHOTOS

PHOTOS is a folder that holds, at any depth, the sample images of scikit-image 0.26 and
scikit-learn 1.9, such as their unpacked wheels. The DejaVu fonts must be installed.
Encoders differ between versions, so the output is committed, and tests never run this.
"""

import json
import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from pytest_gpuperf.cli import main as gpuperf

FOLDER = Path(__file__).parents[1] / "example_suite" / "inference"
PHOTOS = {
    **{name: name for name in ("astronaut", "brick", "camera", "cell", "coffee", "coins")},
    **{name: name for name in ("flower", "grass", "gravel", "retina", "rocket")},
    **{"cat": "chelsea", "clock": "clock_motion", "galaxies": "hubble_deep_field"},
    **{"handwriting": "text", "temple": "china"},
}
ENLARGED = ("flower", "temple")
SIZES = {"720p": (1280, 720), "1080p": (1920, 1080), "4k": (3840, 2160), "phone": (1170, 2532)}
SCREENSHOTS = [
    *(("document", size) for size in ("720p", "1080p", "4k")),
    *(("editor", size) for size in ("1080p", "4k")),
    *(("terminal", size) for size in ("720p", "1080p")),
    *(("spreadsheet", size) for size in ("720p", "1080p", "4k")),
    ("dialog", "720p"),
    ("chat", "phone"),
]
# kind -> font, background, ink
STYLES = {
    "document": ("DejaVuSerif.ttf", "white", "black"),
    "editor": ("DejaVuSansMono.ttf", "#1f2430", "#d8dee9"),
    "terminal": ("DejaVuSansMono.ttf", "black", "#7ee787"),
    "spreadsheet": ("DejaVuSans.ttf", "white", "#222222"),
    "dialog": ("DejaVuSans.ttf", "#56606e", "black"),
    "chat": ("DejaVuSans.ttf", "#ece5dd", "#111111"),
}
WORDS = "kernel stream tensor buffer queue cache device memory thread batch layer clock"


def lines_of(kind: str, chance: random.Random) -> list[tuple[float, float, str]]:
    """Each line's place, as shares of the width and the height, and its text."""

    def words(count: int, between: str = " ") -> str:
        return between.join(chance.sample(WORDS.split(), count))

    rows = [(row, 0.06 + 0.055 * row) for row in range(16)]
    if kind == "spreadsheet":
        return [
            (0.03 + 0.16 * column, y, f"{chance.uniform(0, 999):.2f}" if row else words(1))
            for row, y in rows
            for column in range(6)
        ]
    if kind == "dialog":
        return [(0.34, 0.40, f"Clear the {words(2)}?"), (0.40, 0.55, "Cancel"), (0.56, 0.55, "OK")]
    if kind == "chat":
        return [(0.06 + 0.3 * (row % 2), y, words(3)) for row, y in rows]
    if kind == "editor":
        return [
            (0.04 + 0.03 * (row % 4), y, f"{words(2, '_')} = {words(1)}({row})") for row, y in rows
        ]
    if kind == "terminal":
        return [(0.02, y, f"$ {words(1)} --{words(2, '=')}") for _, y in rows]
    return [(0.12, y, words(7).capitalize()) for _, y in rows]


def screenshot(kind: str, size: tuple[int, int], seed: str) -> tuple[Image.Image, list[object]]:
    font_file, background, ink = STYLES[kind]
    image, em = Image.new("RGB", size, background), min(size) // 30
    draw, font = ImageDraw.Draw(image), ImageFont.truetype(font_file, em)
    width, height = size
    if kind == "dialog":
        draw.rounded_rectangle(
            (0.3 * width, 0.33 * height, 0.7 * width, 0.66 * height), em, "white"
        )
    known: list[object] = []
    for x, y, text in lines_of(kind, random.Random(seed)):
        at = int(x * width), int(y * height)
        left, top, right, bottom = map(int, draw.textbbox(at, text, font))
        box = left - em // 4, top - em // 4, right + em // 4, bottom + em // 4
        if kind == "chat":
            draw.rounded_rectangle(
                (left - em, top - em / 2, right + em, bottom + em / 2), em, "white"
            )
        if kind == "spreadsheet":
            cell = at[0] - em / 2, at[1] - em / 4
            draw.rectangle(
                (*cell, cell[0] + 0.16 * width, cell[1] + 0.055 * height), None, "silver"
            )
        draw.text(at, text, ink, font)
        known.append({"text": text, "box": box})
    return image.quantize(16), known


def main(photos: Path) -> None:
    corpus = FOLDER / "corpus"
    corpus.mkdir(exist_ok=True)
    for name, original in PHOTOS.items():
        found = (p for p in photos.rglob(f"{original}.*") if p.suffix in (".png", ".jpg"))
        photo = Image.open(next(found))
        photo.save(corpus / f"{name}.jpg", quality=88)
        if name in ENLARGED:
            ImageOps.fit(photo, (4000, 3000)).save(corpus / f"{name}-12mp.jpg", quality=60)
    text = []
    for kind, size in SCREENSHOTS:
        name = f"{kind}-{size}"
        image, known = screenshot(kind, SIZES[size], seed=name)
        image.save(corpus / f"{name}.png", optimize=True)
        text.append(f'"{name}": {json.dumps(known)}')
    (FOLDER / "text.json").write_text("{\n" + ",\n".join(text) + "\n}\n")
    gpuperf(["corpus", "write", str(FOLDER / "corpus.txt")])


if __name__ == "__main__":
    main(Path(sys.argv[1]))

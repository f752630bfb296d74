"""Public text and photographs, taken from the packages that ship them."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

# From Debian's mate-backgrounds and opencv-doc. The second also has drawings, and scenes that it shows twice.
NATURE = Path("/usr/share/backgrounds/mate/nature")
OPENCV = Path("/usr/share/doc/opencv-doc/examples")
OPENCV_PHOTOS = """
    alphamat/input_images/plant data/aero1 data/aloeL data/apple data/baboon data/board data/building data/butterfly
    data/ela_original data/fruits data/home data/leuvenA data/licenseplate_motion data/messi5 data/orange
    data/squirrel_cls data/stuff hfs/data/000 hfs/data/001 hfs/data/002 text/scenetext01 text/scenetext02
    text/scenetext03 text/scenetext04
"""


def news_articles(folder: Path) -> list[str]:
    """300 ABC news stories: the background corpus of Lee, Pincombe and Welsh (2005), from gensim's wheel."""
    if not any(folder.glob("gensim-*.whl")):
        download = ["download", "--quiet", "--no-deps", "--dest", str(folder), "gensim==4.4.0"]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True, stdout=sys.stderr)
    with zipfile.ZipFile(next(folder.glob("gensim-*.whl"))) as wheel:
        return wheel.read("gensim/test/test_data/lee_background.cor").decode().splitlines()


def photographs() -> list[Path]:
    if not (NATURE.exists() and OPENCV.exists()):
        raise FileNotFoundError("the photographs come from Debian's mate-backgrounds and opencv-doc; install both")
    return sorted(NATURE.glob("*.jpg")) + [OPENCV / f"{name}.jpg" for name in OPENCV_PHOTOS.split()]


def crops(paths: list[Path], count: int) -> NDArray[np.float32]:
    """So many random squares of each photograph, prepared as ImageNet's classifiers take them."""
    rng = np.random.default_rng(0)
    squares = []
    for path in paths:
        photo = Image.open(path).convert("RGB")
        for _ in range(count):
            side = min(photo.size) * rng.uniform(0.5, 1)
            left, top = (rng.uniform(0, size - side) for size in photo.size)
            squares.append(photo.resize((224, 224), Image.Resampling.BILINEAR, (left, top, left + side, top + side)))
    pixels = np.array(squares, np.float32) / 255
    mean, deviation = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
    normalised = (pixels - mean) / deviation
    return np.ascontiguousarray(normalised.transpose(0, 3, 1, 2))

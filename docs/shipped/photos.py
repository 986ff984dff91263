"""Gather the photos that the shipped photo model is trained on.

    python docs/shipped/photos.py CHECKOUTS OUT

CHECKOUTS holds the four repositories that docs/photo.md names. Training validates on the last
tenth of OUT by name, which is where the CLIC photos go.
"""

import sys
from pathlib import Path

from PIL import Image

# Shrinking removes the traces of JPEG, and shows a large photo at several scales.
SOURCES = {
    "a-dreambooth": ("dreambooth/dataset/*/*.jpg", (2, 4)),
    "b-gb82": ("gb82-image-set/png/*.png", (1, 2)),
    "c-flickr": ("PerC-Adversarial/dataset/images/*.png", (1,)),
    "d-clic": ("codec-corpus/clic2025/*/*.png", (2,)),
}
LARGEST_FILE = {"d-clic": 4 * 2**20}

if __name__ == "__main__":
    checkouts, out = map(Path, sys.argv[1:])
    for name, (pattern, factors) in SOURCES.items():
        (out / name).mkdir(parents=True)
        for file in sorted(checkouts.glob(pattern)):
            if file.stat().st_size < LARGEST_FILE.get(name, 2**30):
                photo = Image.open(file).convert("RGB")
                for factor in factors:
                    if min(photo.size) >= 160 * factor:
                        target = out / name / f"{file.parent.name}-{file.stem}-{factor}.png"
                        photo.reduce(factor).save(target, compress_level=1)

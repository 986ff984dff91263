"""The 24 photos of Eastman Kodak's lossless true colour suite."""

import hashlib
import io
import logging
from pathlib import Path

import pooch

from ..formats.atomic import write_bytes
from .pictures import read_photo

URL = "http://r0k.us/graphics/kodak/kodak/"

# The first half of the SHA-256 of each photo's RGB rows. Copies differ in their PNG metadata.
DIGESTS = (
    "a00210743353594464ac67e680a41710", "ae5a495df4ec40e0941265440ccf9897",
    "234e61f585503f2a44400f5561131e8a", "e88e788fca00e6c723bb66ff45edb8cb",
    "ed3d1ee770909d3b27903b52ce19ee59", "7f45158999fa297d1cfbd292b3e2f3f5",
    "4e3664bf6fe865b49f15f7b554efa7db", "889c3740e4ed54ca53d11ae735a44d15",
    "f8453140e63a42301a6dbebb849a3cc4", "fabe11b5c4f028394e093a5b5907e5fa",
    "ab4dd9bf8431e717d33892b3ba03c63b", "f412db2168e599949aac26bd3264f111",
    "875703d56fb9396f478b5d7d3b18e2b7", "2bd5029ee75ac1697542e5b05624e8af",
    "b5353e7511277009922ecbdebfc6418f", "ed21745fd32fce95cc2c6af7fc52b1b1",
    "566bc866664e9b06dc86e2654051b454", "3475af71066f3ca8206eb12cfc989ebe",
    "7956408ef24222d37ac53f579bd24d5b", "666ce8f2db5566a123bb081e70618f6f",
    "2d6902daf7c4486b7c8c04d834091841", "f430842120c108b67725ada96b8b7b2a",
    "81992a83592267e69125666f3e3e04c1", "e3e3ccc3e795b82a3da66934409dfe98",
)  # fmt: skip

_logger = logging.getLogger(__name__)


def download(cache: Path) -> list[Path]:
    """Return the photos' files, fetching those that the cache lacks or has damaged."""
    paths = [cache / "kodak" / f"kodim{n:02}.png" for n in range(1, len(DIGESTS) + 1)]
    missing = {p: digest for p, digest in zip(paths, DIGESTS, strict=True) if not _holds(p, digest)}
    if missing:
        _logger.info("Downloading %d of Kodak's photos from %s", len(missing), URL)
    for path, digest in missing.items():
        try:
            _fetch(path, digest)
        except (OSError, ValueError) as error:
            raise OSError(
                f"could not download Kodak's photos from {URL}. If you have a copy, give its path "
                f"as the data. The cause: {error}"
            ) from error
    return paths


def _fetch(path: Path, digest: str) -> None:
    content = io.BytesIO()
    pooch.HTTPDownloader()(URL + path.name, content, None)
    write_bytes(path, content.getvalue())
    if not _holds(path, digest):
        path.unlink()
        raise ValueError(f"{path.name} arrived with other pixels than the original's.")


def _holds(path: Path, digest: str) -> bool:
    try:
        rows = read_photo(path).permute(1, 2, 0).numpy().tobytes()
    except (OSError, ValueError):
        return False
    return hashlib.sha256(rows).hexdigest().startswith(digest)

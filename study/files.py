"""Where the study's own files are, and how it writes new ones."""

import hashlib
import os
import secrets
from collections.abc import Iterable
from pathlib import Path

PACKAGE = Path(__file__).parent
# A wheel carries notebooks/ and data/ inside the package; a clone has them beside it.
ROOT = PACKAGE if (PACKAGE / "notebooks").is_dir() else PACKAGE.parent
NOTEBOOKS = ROOT / "notebooks"
PUBLISHED = ROOT / "data" / "published"
REFERENCE = ROOT / "data" / "runs"


def draft_of(path: Path) -> Path:
    """A hidden, unused name beside the path, to be renamed to it when complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".draft-{secrets.token_hex(6)}")


def write(path: Path, content: bytes | str) -> None:
    """Write a file whole or not at all."""
    draft = draft_of(path)
    try:
        with draft.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def digest(paths: Iterable[Path], extra: str = "") -> str:
    """A short hash of these files' contents, and of any extra text."""
    contents = b"\0".join(path.read_bytes() for path in sorted(paths))
    return hashlib.sha256(contents + extra.encode()).hexdigest()[:16]

"""Object code on disk. A cache that cannot be read or written only costs time."""

import os
import sys
import threading
import zlib
from _blake2 import blake2b  # hashlib would load OpenSSL, which takes longer than a cache hit
from contextlib import suppress
from functools import cache

import llvmlite

from fado.codegen.host import processor

MAX_BYTES = 256 << 20


def folder() -> str:
    """``FADO_CACHE``, or the user's cache folder."""
    return os.environ.get("FADO_CACHE") or _default_folder()


@cache
def _default_folder() -> str:
    import platformdirs

    return platformdirs.user_cache_dir("fado", appauthor=False)


@cache
def _source_stamp(package: str) -> str:
    """Changes whenever a source file of the package does."""
    stamps = []
    for root in getattr(sys.modules.get(package), "__path__", []):
        for parent, folders, files in os.walk(root):
            folders[:] = [name for name in folders if name != "__pycache__"]
            for name in files:
                with suppress(OSError):
                    status = os.stat(os.path.join(parent, name))
                    stamps.append(f"{parent} {name} {status.st_size} {status.st_mtime_ns}")
    return blake2b("\n".join(sorted(stamps)).encode()).hexdigest()


def entry_name(key: str, package: str) -> str:
    """The file name for the code that ``package`` generates under ``key``."""
    machine = os.uname().machine if hasattr(os, "uname") else sys.version
    parts = [key, sys.platform, machine, processor(), llvmlite.__version__]
    parts += [_source_stamp("fado"), _source_stamp(package)]
    return blake2b("\0".join(parts).encode(), digest_size=20).hexdigest() + ".kernel"


def read(name: str) -> bytes | None:
    path = os.path.join(folder(), name)
    try:
        with open(path, "rb") as file:
            content = zlib.decompress(file.read())  # which verifies a checksum
    except (OSError, zlib.error):
        return None
    with suppress(OSError):
        os.utime(path)
    return content.removeprefix(name.encode()) if content.startswith(name.encode()) else None


def write(name: str, content: bytes) -> None:
    path = os.path.join(folder(), name)
    draft = f"{path}.{os.getpid()}.{threading.get_ident()}.kernel"
    with suppress(OSError):
        os.makedirs(folder(), mode=0o700, exist_ok=True)
        with open(draft, "wb") as file:
            file.write(zlib.compress(name.encode() + content, 1))
        os.replace(draft, path)
        # Listing the folder is slow, so it is done about once per megabyte or per 64 entries.
        if int(name[:4], 16) < max(len(content) >> 4, 1 << 10):
            trim()


def trim() -> None:
    """Delete the entries that were used longest ago, down to ``MAX_BYTES``."""
    entries = [(e.stat(), e.path) for e in os.scandir(folder()) if e.name.endswith(".kernel")]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += max(status.st_size, 4096)
        if total > MAX_BYTES:
            os.remove(path)

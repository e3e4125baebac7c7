"""Finds a profile's files, and opens them."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from perfsweep.errors import InputError

#: Of one file, unpacked.
MOST_BYTES, MOST_EVENTS = 4 << 30, 10_000_000
MOST_FILES = 1_024


class NotAProfile(InputError):
    """In a folder, such a file is passed over."""


def too_large(file: Path) -> InputError:
    return InputError(
        f"{file} is over the limit of {MOST_BYTES >> 30} GiB unpacked, or {MOST_EVENTS:,} events. "
        "Profile fewer steps. In a sweep, that is `profile.steps`."
    )


def cut_short(file: Path) -> InputError:
    return InputError(
        f"{file} is cut short. Its job may have ended while it was being written, or a copy may have failed. "
        "Copy it again, or profile again."
    )


def files_in(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Check the path.")
    if not path.is_dir():
        return [path]
    files = sorted(each for each in path.rglob("*") if re.search(r"\.(json|csv)(\.gz)?$", each.name) and each.is_file())
    if len(files) > MOST_FILES:
        raise InputError(f"{path} has over {MOST_FILES:,} traces. Give a folder with those of fewer ranks.")
    return files


@contextmanager
def opened(file: Path) -> Iterator[TextIO]:
    """Unpacked, if it is gzip."""
    if file.suffix in (".nsys-rep", ".qdrep", ".sqlite"):
        raise InputError(
            f"{file} is nsys's own format. Make its table with: "
            f"nsys stats --report cuda_gpu_trace,cuda_api_sum --format csv {file.name} > {file.stem}.csv"
        )
    try:
        if file.stat().st_size > MOST_BYTES:
            raise too_large(file)
        with file.open("rb") as raw:
            unpacked = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            yield io.TextIOWrapper(unpacked, encoding="utf-8-sig", errors="replace", newline="")
    except EOFError as error:
        raise cut_short(file) from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{file} is damaged ({error}). Copy it again.") from error
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}. Check its permissions.") from error

"""Looks for secrets in an artifact, which may be packed or encoded. An unknown form counts as unsearched."""

import base64
import bz2
import gzip
import lzma
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from perfsweep.measure.logs.event_files import is_event_file
from perfsweep.remote.fetch import write_blotted
from perfsweep.remote.secrets import RunSecrets

_Stream = IO[bytes] | BufferedIOBase

_HEAD, _PIECE, _OVERLAP = 512, 1 << 20, 1 << 16
#: For one artifact, once unpacked.
_MOST_BYTES, _MOST_FILES, _MOST_DEPTH = 4 << 30, 10_000, 4
_GZIP, _BZIP2, _XZ, _ZIP = b"\x1f\x8b", b"BZh", b"\xfd7zXZ\0", b"PK\x03\x04"
#: The first event of TensorBoard's files gives this as their version.
_EVENTS = b"brain.Event"
_OF_TEXT = bytes([*range(7, 14), 27, *range(32, 256)])
#: How gzip, zip, bzip2, xz and zstd begin in base64.
_PACKED_IN_TEXT = [re.compile(start + rb"[\w+/-]{16}") for start in (b"H4sI", b"UEsDB", b"QlpoO", b"/Td6WF", b"KLUv/")]
#: zipfile raises RuntimeError for a password or a method that it lacks.
_DAMAGED = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
)


def write_searched(source: IO[bytes], target: Path, secrets: RunSecrets) -> bool:
    """Returns whether it may be passed on: all of it was searched and no secret is left, or there is none to find."""
    if not (secrets.values or secrets.undeclared() or secrets.fingerprints):
        write_blotted(source, target, secrets.redactor())
        return True
    if is_event_file(target.name):
        write_blotted(source, target, secrets.redactor())
        return is_plain(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=target.parent) as original:
        shutil.copyfileobj(source, original)
        original.seek(0)
        if _Search(secrets, target.parent).is_clean(original):
            original.seek(0)
            with target.open("wb") as file:
                shutil.copyfileobj(original, file)
            return True
        original.seek(0)
        is_text = _is_text(original.read(_HEAD))
        original.seek(0)
        if not _blot_gzipped_text(original, target, secrets):
            original.seek(0)
            write_blotted(original, target, secrets.redactor())
            if not is_text:
                return False
    with target.open("rb") as blotted:
        return _Search(secrets, target.parent).is_clean(blotted)


def is_plain(file: Path) -> bool:
    """Whether blotting its bytes as they are was a search of it, to judge by its beginning."""
    head = _head(file)
    return _is_text(head) or (is_event_file(file.name) and _EVENTS in head[:_HEAD] and not _is_packed(head))


def begins_as_text(file: Path) -> bool:
    return _is_text(_head(file))


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(_PIECE)


def _is_text(piece: bytes) -> bool:
    return not piece.translate(None, _OF_TEXT) and not any(each.search(piece) for each in _PACKED_IN_TEXT)


def _is_packed(head: bytes) -> bool:
    return head.startswith((_GZIP + b"\x08", _BZIP2, _XZ, _ZIP)) or head[257:262] == b"ustar"


def _pieces(stream: _Stream) -> Iterator[bytes]:
    while piece := stream.read(_PIECE):
        yield piece + stream.readline(64 * _PIECE)


def _blot_gzipped_text(source: IO[bytes], target: Path, secrets: RunSecrets) -> bool:
    redactor, size = secrets.redactor(), 0
    try:
        with gzip.open(source) as text, gzip.open(target, "wb", compresslevel=1) as blotted:
            for piece in _pieces(text):
                size += len(piece)
                if size > _MOST_BYTES or not _is_text(piece):
                    return False
                blotted.write(redactor(piece))
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return False
    return True


def _encodings(secret: str) -> Iterator[bytes]:
    """In hex, and in base64 at each of its three alignments, without the characters that its neighbours change."""
    raw = secret.strip().encode(errors="surrogateescape")
    yield from (raw.hex().encode(), raw.hex().upper().encode())
    for start in range(3):
        whole = raw[start : start + (len(raw) - start) // 3 * 3]
        yield from filter(None, (base64.b64encode(whole), base64.urlsafe_b64encode(whole)))


class _Search:
    def __init__(self, secrets: RunSecrets, scratch: Path) -> None:
        self._redactor, self._scratch = secrets.redactor(), scratch
        self._encoded = {
            form for each in (*secrets.values.values(), *secrets.undeclared()) for form in _encodings(each)
        }
        self._bytes = self._files = 0

    def is_clean(self, stream: _Stream, depth: int = 0) -> bool:
        self._files += 1
        if depth > _MOST_DEPTH or self._files > _MOST_FILES:
            return False
        try:
            head = stream.read(_HEAD)
            if not _is_packed(head):
                return self._lacks_secrets(head, stream, None)
            with TemporaryFile(dir=self._scratch) as copy:
                # Names and comments are outside what is packed.
                if not self._lacks_secrets(head, stream, copy):
                    return False
                copy.seek(0)
                return all(self.is_clean(each, depth + 1) for each in _contents(head, copy))
        except _DAMAGED:
            return False

    def _lacks_secrets(self, head: bytes, rest: _Stream, copy: IO[bytes] | None) -> bool:
        """Unless it is copied, to be unpacked, it must be text throughout."""
        before, pieces = b"", _pieces(rest)
        piece = head + next(pieces, b"")
        while piece:
            self._bytes += len(piece)
            text = before + piece
            if self._bytes > _MOST_BYTES or not (copy or _is_text(text)) or self._redactor(text) != text:
                return False
            unwrapped = text.translate(None, b"\r\n")
            if any(form in unwrapped for form in self._encoded):
                return False
            if copy:
                copy.write(piece)
            before, piece = piece[-_OVERLAP:], next(pieces, b"")
        return True


def _contents(head: bytes, file: IO[bytes]) -> Iterator[_Stream]:
    if head.startswith(_GZIP):
        yield gzip.GzipFile(fileobj=file, mode="rb")
    elif head.startswith(_BZIP2):
        yield bz2.BZ2File(file)
    elif head.startswith(_XZ):
        with lzma.LZMAFile(file) as unpacked:
            yield unpacked
    elif head.startswith(_ZIP):
        with zipfile.ZipFile(file) as archive:
            yield from map(archive.open, archive.infolist())
    else:
        with tarfile.open(fileobj=file, mode="r:", ignore_zeros=True) as tar:
            yield from filter(None, (tar.extractfile(each) for each in tar if each.isfile()))

"""Brings files of a run's folder home, in one archive."""

import shlex
import tarfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import IO

from perfsweep.bash import quote_path
from perfsweep.errors import Outage
from perfsweep.measure.logs.event_files import is_event_file
from perfsweep.measure.logs.result_files import MOST_BYTES
from perfsweep.remote.secrets import Redactor
from perfsweep.ssh.shell import Shell


def fetch(
    shell: Shell,
    run_folder: str,
    names: Collection[str],
    keep: Callable[[str, IO[bytes]], None],
    limited: Collection[str] = (),
) -> dict[str, int]:
    """Hands `keep` each of the named files that is there, and returns their sizes.

    Those of `limited` are result files, and stay where they are if they are too large.
    It takes only plain files that were asked for, so the archive's own names decide nothing.
    """
    command = f"""cd {quote_path(run_folder)} || exit
files=()
for file in {shlex.join(names)}; do : "${{file%/*}}"/*; [ -f "$file" ] && files+=("$file"); done
for file in {shlex.join(limited)}; do
  : "${{file%/*}}"/*
  [ -f "$file" ] && (($(stat --dereference --format=%s "$file") <= {MOST_BYTES})) && files+=("$file")
done
unset TAR_OPTIONS GZIP
for file in "${{files[@]}}"; do printf '%s\\0' "$file"; done |
  tar --create --no-unquote --dereference --hard-dereference --ignore-failed-read --file=- --null --files-from=- |
  gzip -1
((PIPESTATUS[1] <= 1 && PIPESTATUS[2] == 0))"""
    sizes, wanted = {}, {*names, *limited}
    with shell.stream(command) as (reply, archive):
        if reply.status:
            raise Outage(f"The jobs' files cannot be read: {reply.words}")
        try:
            with tarfile.open(fileobj=archive, mode="r:gz") as tar:
                for member in tar:
                    if member.isfile() and member.name in wanted and (source := tar.extractfile(member)):
                        keep(member.name, source)
                        sizes[member.name] = member.size
        except (tarfile.TarError, EOFError) as error:
            raise Outage(f"The jobs' files arrived damaged ({error})") from error
    return sizes


def write_blotted(source: IO[bytes], target: Path, redactor: Redactor) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if is_event_file(target.name):
        # In a damaged file, a secret may lie across what seem to be two records.
        target.write_bytes(redactor(b"".join(_records_without_secrets(source, redactor))))
    else:
        redactor.copy(source, target)


def _records_without_secrets(source: IO[bytes], redactor: Redactor) -> Iterator[bytes]:
    """An event has its length and two checksums, so blotting would spoil the file. One with a secret is left out."""
    while record := source.read(8):
        length = int.from_bytes(record, "little")
        if length <= MOST_BYTES:
            record += source.read(length + 8)
        if len(record) != length + 16:
            # It is cut short or damaged from here on, and must stay so.
            yield record + source.read()
        elif redactor(record) == record:
            yield record

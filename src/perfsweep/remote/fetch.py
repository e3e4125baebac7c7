"""Brings files of a run's folder home, in one archive."""

import shlex
import tarfile
from collections.abc import Callable, Collection
from typing import IO

from perfsweep.bash import quote_path
from perfsweep.errors import Outage
from perfsweep.logs.result_files import MOST_BYTES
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
tar --create --no-unquote --dereference --hard-dereference --ignore-failed-read --file=- \\
  --files-from=/dev/null "${{files[@]}}" | gzip -1
((PIPESTATUS[0] <= 1 && PIPESTATUS[1] == 0))"""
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

"""Keeps perfsweep's folders in `workdir` from the cluster's other users.

Only the top of each tree is closed, so a workload runs under the umask that it would have had anyway.
"""

import shlex

from perfsweep.bash import quote_path
from perfsweep.errors import ClusterError
from perfsweep.home import REPOSITORY_NAME
from perfsweep.ssh.shell import Shell
from perfsweep.sweep.cluster import Cluster

_NO_SUCH_GROUP = 101


def make_folder(folder: str) -> str:
    """The command that makes a folder which is private from the start. One that exists is left as it is."""
    return f"{{ [ -d {quote_path(folder)} ] || mkdir -p -m 700 {quote_path(folder)}; }}"


def close(shell: Shell, cluster: Cluster, new: list[str], *, is_current: bool = True) -> None:
    """Makes the `new` folders, and closes those of every run and repository to all but the cluster's `group`.

    Unless the cluster file `is_current`, a folder that is closed already keeps its group.
    A folder that cannot be made is left to the step that needs it, which knows whether to wait.
    """
    reply = shell.run("\n".join([*map(make_folder, new), _closing(cluster, new, is_current=is_current)]))
    if reply.status == _NO_SUCH_GROUP:
        raise ClusterError(
            f"The folders in {cluster.workdir} cannot be given to the group {cluster.group}: {reply.words}. "
            "In the cluster file, set `group` to one that `id -Gn` lists on the cluster."
        )


def _closing(cluster: Cluster, new: list[str], *, is_current: bool) -> str:
    """A run's folder is known by its name and by what is in it. `repos` may be a folder of the user's own."""
    if cluster.group:
        group = shlex.quote(cluster.group)
        change = f"""chgrp -- {group} "${{ours[@]}}" || exit {_NO_SUCH_GROUP}
chmod g=rxs,o= -- "${{ours[@]}}"
[[ " ${{ours[*]}} " != *" ./repos "* ]] || chmod g+w,+t repos"""
    else:
        change = 'chmod go= -- "${ours[@]}"'
    still_open = "" if is_current else "-perm /o=rwx"
    return f"""cd {quote_path(cluster.workdir)} || exit 0
set +f
shopt -s nullglob dotglob
ours=() found=() top=./repos repository='^repos/{REPOSITORY_NAME}$'
for each in *.{"[0-9a-f]" * 10}; do
  inside=("$each"/c[0-9]*-b[0-9]*-a[0-9]* "$each"/pin-* "$each"/[s]ource "$each"/[f]ingerprints)
  ((!${{#inside[@]}})) || found+=("./$each")
done
for each in repos/*; do
  if [[ $each =~ $repository ]]; then found+=("./$each"); else top=; fi
done
[[ ! $top || ! -d repos ]] || found+=("$top")
((!${{#found[@]}})) || while IFS= read -r -d '' each; do ours+=("$each"); done < <(
  find "${{found[@]}}" -maxdepth 0 -type d -uid "$EUID" {still_open} -print0
)
for each in {" ".join(map(quote_path, new))}; do
  [[ ! -O $each || $each -ef repos ]] || ours+=("$each")
done
((${{#ours[@]}})) || exit 0
{change}"""

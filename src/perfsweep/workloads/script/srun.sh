
# Whether the trial has changed this variable since the job began. If that cannot be read, it has not.
declare -A at_first=()
while IFS= read -rd '' each; do
  at_first[${each%%=*}]=${each#*=}
done 2>/dev/null <"/proc/${PERFSWEEP_JOB_PID-}/environ"
is_changed() { ((${#at_first[@]})) && [[ ${at_first[$1]-unset} != "${!1-unset}" ]]; }

for name in $(compgen -e); do
  case $name in
    PATH | PWD | OLDPWD | SHLVL | _ | BASH_* | SLURM_* | SRUN_* | PERFSWEEP_*) continue ;;
  esac
  [[ ,$variables, != *,$name,* ]] || continue
  if [[ ,$assigned, != *,$name,* ]]; then
    is_changed "$name" || continue
    # A module or a conda environment points to the host's libraries, which must not replace an image's.
    [[ ${!name} != /* ]] || ! { is_changed LOADEDMODULES || is_changed CONDA_PREFIX; } || continue
  fi
  variables+=,$name
done

# What --export must be for the variables to reach the tasks.
widened() {
  case ,${1^^}, in
    *,ALL,*) printf %s "$1" ;;
    ,NONE, | ,NIL, | ,,) printf %s "$variables" ;;
    *) printf %s "$variables,$1" ;;
  esac
}
for name in SLURM_EXPORT_ENV SRUN_EXPORT_ENV; do
  [ -z "${!name-}" ] || export "$name=$(widened "${!name}")"
done

# srun's own options end at the program, which may have an --export of its own.
alone='^(-[EHIKkOQsuvVXZl].*|-[^-].+|--(no-.*|contiguous|exact|exclusive|immediate|kill-on-bad-exit|label|multi-prog'
alone+='|overcommit|overlap|oversubscribe|preserve-env|pty|quiet|unbuffered|verbose|whole'
alone+='|container-(entrypoint|entrypoint-log|mount-home|readonly|remap-root|writable)))$'
options=() in_container=$image${PYXIS_CONTAINER_IMAGE-}${PYXIS_CONTAINER_NAME-} workdir=${image:+$PERFSWEEP_TRIAL_DIR}
while [[ ${1-} == -* && $1 != -- ]]; do
  if [[ $1 == --*=* || $1 =~ $alone || $# = 1 ]]; then option=("$1"); else option=("$1" "$2"); fi
  shift ${#option[@]}
  value=${option[1]-${option[0]#*=}}
  case ${option[0]%%=*} in
    --export)
      option=("--export=$(widened "$value")")
      while [[ $value =~ (^|,)([A-Za-z_][A-Za-z0-9_]*)=(.*) ]]; do
        variables+=,${BASH_REMATCH[2]} value=${BASH_REMATCH[3]}
      done
      ;;
    --container-image | --container-name) in_container=yes ;;
    # Of an option that is given twice, only the last reaches pyxis on the node. So the script's join ours.
    --container-env) variables+=,$value option=() ;;
    --container-mounts) mounts+=${mounts:+,}$value option=() ;;
    --container-workdir) workdir=$value option=() ;;
  esac
  options+=("${option[@]}")
done

# Without --container-env, a variable that the image also sets keeps the image's value.
container=(
  ${image:+"--container-image=$image"} ${mounts:+"--container-mounts=$mounts"}
  ${in_container:+"--container-env=$variables"} ${workdir:+"--container-workdir=$workdir"}
)
others=:$PATH:
while [[ $others == *":${0%/*}:"* ]]; do others=${others/":${0%/*}:"/:}; done
others=${others#:}
# A site's own srun may be a bash script, which the trial's exported function would lead back here.
exec env -u 'BASH_FUNC_srun%%' PATH="${others%:}" srun "${container[@]}" "${options[@]}" "$@"

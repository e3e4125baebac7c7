
# The tool's job finds this on its PATH before the real srun. It takes the variant's variables into the container,
# and writes down the image and the values that the step got.
PATH=${PATH//"${0%/*}:"/}
# An administrator can requeue any job. It is retried as a new attempt, so it must not train again in this one.
((!SLURM_RESTART_COUNT)) || { : >"$PERFSWEEP_TRIAL_DIR/../restarted"; exit 1; }
# A profile can set these so that srun passes on no variables at all.
unset SRUN_EXPORT_ENV
export SLURM_EXPORT_ENV=ALL
[[ " $*" =~ \ --container-image[\ =]([^ ]+) ]] || exec srun "$@"
image=${BASH_REMATCH[1]}
used=("image=$image")

# In a profile, a further step then runs `nsys stats`. Only the container is sure to have nsys.
finish() {
  ((${#stats[@]})) && [[ " $* " =~ [\ ,=](/[^\ ,:]+):/nemo_run[\ ,] ]] || exec srun "$@"
  local folder=${BASH_REMATCH[1]}/nsys_profile status
  srun "$@"
  status=$?
  ! compgen -G "$folder/*.nsys-rep" >/dev/null || srun --nodes=1 --ntasks=1 --ntasks-per-node=1 \
    --container-image="$image" --container-mounts="$folder:$folder" bash -c "${stats[0]}" stats "$folder"
  exit "$status"
}

# NeMo-Run's script, which alone sets TORCHX_MAX_RETRIES, exports the recipe's values over those that were asked for.
# Any other script may already have built its command from its own value, so that value stays, and is reported.
for variable in "${variables[@]}"; do
  [ -z "$TORCHX_MAX_RETRIES" ] || export "${variable?}"
done
for name in "${watched[@]}"; do
  value=$(printenv "$name") || value="unset"
  [[ ! $* =~ export\ $name=([^\;[:space:]]*) ]] || value=${BASH_REMATCH[1]}
  used+=("$name=$value")
done
mkdir -p "$PERFSWEEP_TRIAL_DIR/tool" && printf '%s\n' "${used[@]}" >"$PERFSWEEP_TRIAL_DIR/tool/step.txt"

# The image's value of a variable wins, unless --container-env names it.
((${#variables[@]})) || finish "$@"
names=$(IFS=, && echo "${variables[*]%%=*}")
arguments=("$@")
for at in "${!arguments[@]}"; do
  if [[ ${arguments[at]} == --container-env=* || ${arguments[at - 1]} == --container-env ]]; then
    arguments[at]+=,$names
    finish "${arguments[@]}"
  fi
done
finish --container-env="$names" "$@"

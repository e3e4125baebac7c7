
# The tool finds this on its PATH before the real sbatch. Its own ways to pass options on are not safe: Megatron-Bridge
# up to v0.4.2 pastes them into a shell command, and llmb's sbatch recipes have a time limit of their own.
# Options that come last on the command line win over the tool's, and over its variables and directives.
PATH=${0%/*/*}/for-job:${PATH//"${0%/*}:"/}
((${#declined[@]})) || exec sbatch "${@:1:$#-1}" "${options[@]}" "${@: -1}"

# No option undoes another. So those that the user has declined are taken out of the tool's arguments and directives.
names=$(IFS='|' && echo "${declined[*]}")
kept=()
while (($# > 1)); do
  if [[ ! $1 =~ ^--($names)(=|$) ]]; then
    kept+=("$1")
  elif [[ $1 != *=* && $1 != --exclusive ]]; then
    shift
  fi
  shift
done
# The script may hold a secret, so no copy of it is written down.
script=$(sed -E -e '/^#SBATCH/!b' -e :again -e "s/\s--($names)(=\S*|\s+[^-#[:space:]]\S*)?(\s|$)/ /; t again" <"$1") || exit
printf '%s\n' "$script" | sbatch "${kept[@]}" "${options[@]}"

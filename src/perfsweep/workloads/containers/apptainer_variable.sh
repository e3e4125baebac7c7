
# Prints the bash by which the variable $1 has the value $2 in Apptainer or Singularity, whatever the image sets.
# They expand it as if it stood in double quotes, where a backslash survives only as a command's output.
apptainer_variable() {
  local rest=$2 value= plain
  while plain=${rest%%[\\\$\`]*} && [ "$plain" != "$rest" ]; do
    rest=${rest:${#plain}}
    case $rest in
      \\*) value+="$plain\$(printf '\\134')" ;;
      *) value+="$plain\\${rest:0:1}" ;;
    esac
    rest=${rest:1}
  done
  printf 'export APPTAINERENV_%s=%q SINGULARITYENV_%s=%q\n' "$1" "$value$rest" "$1" "$value$rest"
}

#!/bin/bash -p
# Notes "\036stop SIZE" in the trial's file `calls`: how long the log is when the script goes to stop a process.
# Under another name, such as pkill, it then becomes that program.
[[ ${1-} == -0 ]] || { printf '\036stop %s\n' "$(wc -c <"${0%/bin/*}/log")" >>"${0%/bin/*}/calls"; } 2>/dev/null
[[ $0 == */stopping ]] || PATH=${PATH//"${0%/*}:"/} exec "${0##*/}" "$@"

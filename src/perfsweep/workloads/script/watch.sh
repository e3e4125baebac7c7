# Bash reads this, through BASH_ENV, before the trial's script and before each script that that one starts.
# It notes the commands that fail while the script goes on, and changes nothing in how they run.
#
# A note in the file `failed` is "\036KIND MICROSECONDS STATUSES SEEN LINE SCRIPT", and then what the command printed.
# KIND is `pipe`, `command`, or `excused` for one that is followed by `|| true`.
# SEEN is 0 when its output cannot be told from that of others. A note "\036unhandled" confirms the `command` before
# it: the script did not test its status, and that status was not a subshell's.
# A note "\036kill" has the end of the log as it was when the script went to stop a process.
[ ! -r "${PERFSWEEP_BASH_ENV-}" ] || . "$PERFSWEEP_BASH_ENV"
_perfsweep_began= _perfsweep_size= _perfsweep_place= _perfsweep_command= _perfsweep_noted= _perfsweep_trapped=
_perfsweep_killed=

# Before each command: its line, the statuses of the one before, and $_, which stays as it is by coming last.
_perfsweep_next() {
  local IFS=, now=${EPOCHREALTIME:-${SECONDS}000000} size= statuses
  now=${now//[!0-9]/} statuses=${*:2:$#-2}
  [[ ! /dev/fd/1 -ef ${PERFSWEEP_TRIAL_DIR-}/log ]] || IFS=$'\t' read -r _ size <"/proc/$BASHPID/fdinfo/1" || :
  [[ $BASH_COMMAND == "$_perfsweep_command" ]] || _perfsweep_noted=
  [[ $statuses != *[1-9]* || ! $_perfsweep_began ]] || _perfsweep_note "$statuses" $((now - _perfsweep_began)) "$size"
  _perfsweep_began=$now _perfsweep_size=$size _perfsweep_place="$1 ${0##*/}" _perfsweep_command=$BASH_COMMAND
  # A background job may print while this command runs.
  [[ $BASH_COMMAND == wait* ]] || ! kill -0 "${!:-none}" || _perfsweep_size=
  case $BASH_COMMAND in
    # With -T, a function's RETURN trap would also run for each function that it calls.
    trap\ *RETURN*) set +T ;;
    trap\ *) _perfsweep_trapped=$BASHPID ;;
    kill\ -0\ *) ;;
    kill\ * | pkill\ * | killall\ * | scancel\ *) _perfsweep_kill ;;
    # A subshell inherits no EXIT trap, and needs one if it ends with a pipe.
    tee | tee\ *) [[ $BASHPID == $$ || $_perfsweep_trapped == "$BASHPID" ]] || trap "$_perfsweep_trap" EXIT ;;
  esac
}

_perfsweep_note() {
  local kind=command seen=0 printed=0
  [[ $1 != *,* ]] || kind=pipe
  [[ $BASH_COMMAND != true && $BASH_COMMAND != : ]] || kind=excused
  if [[ $3 && $_perfsweep_size ]] && ! kill -0 "${!:-none}"; then seen=1 printed=$(($3 - _perfsweep_size)); fi
  ((printed > 0 || $2 >= 1000000)) || [[ $seen = 0 && $kind != command ]] || return 0
  ((printed < 262144)) || printed=262144
  {
    printf '\036%s %s %s %s %s\n' "$kind" "$2" "$1" "$seen" "$_perfsweep_place"
    ((printed <= 0)) || command -p dd if="$PERFSWEEP_TRIAL_DIR/log" iflag=skip_bytes,count_bytes \
      skip=$(($3 - printed)) count="$printed"
  } >>"${PERFSWEEP_TRIAL_DIR-}/failed" || :
  [[ $BASH_COMMAND != "$_perfsweep_command" ]] || _perfsweep_noted=yes
}

_perfsweep_kill() {
  [[ $SECONDS != "$_perfsweep_killed" ]] || return 0
  _perfsweep_killed=$SECONDS
  { printf '\036kill\n' && command -p tail -c 65536 "$PERFSWEEP_TRIAL_DIR/log"; } >>"${PERFSWEEP_TRIAL_DIR-}/failed" || :
}

_perfsweep_unhandled() {
  [[ ! $_perfsweep_noted ]] || printf '\036unhandled\n' >>"${PERFSWEEP_TRIAL_DIR-}/failed" || :
  _perfsweep_noted=
}

# Standard error is dropped so that `set -x` shows none of this.
_perfsweep_trap='{ _perfsweep_next "$LINENO" "${PIPESTATUS[@]-0}" "$_"; } 2>/dev/null'
# An EXIT or ERR trap would keep `bash -c PROGRAM` from becoming the program, and so from passing signals on.
if [[ ${BASH_EXECUTION_STRING-|} == *\|* && -w ${PERFSWEEP_TRIAL_DIR-} ]]; then
  trap "$_perfsweep_trap" EXIT RETURN
  trap '{ _perfsweep_unhandled "$_"; } 2>/dev/null' ERR
  set -T
  trap "$_perfsweep_trap" DEBUG
fi

# The body of the function `srun`. It runs in the script's own shell, so each of its variables has our prefix.
# It adds a note to the file `calls`: "\036srun STATUS BEGAN ENDED OUTPUT", with the log's size before and after, and
# `log`, `nowhere` or `elsewhere`. After a failure, the script's lines from the call on follow.
local _perfsweep_began _perfsweep_status=0 _perfsweep_output=elsewhere _perfsweep_signal _perfsweep_pid _perfsweep_stopped=
_perfsweep_began=$(wc -c 2>/dev/null <"$PERFSWEEP_TRIAL_DIR/log") || :
[[ ! /dev/fd/1 -ef $PERFSWEEP_TRIAL_DIR/log ]] || _perfsweep_output=log
[[ ! /dev/fd/1 -ef /dev/null ]] || _perfsweep_output=nowhere

# After `srun ... &`, $! is the subshell that runs this function, so that must pass its signals on. That changes its own
# $! and traps, so any other subshell that has some is left alone.
_perfsweep_must_relay() {
  [[ $BASHPID != "$$" ]] && ! jobs %% &>/dev/null || return
  # A subshell lists its parent's traps until it has changed one.
  trap - URG
  [[ $(trap -p HUP INT QUIT TERM USR1 USR2) != *"-- '"[!\']* ]] || return
  # Bash ignores QUIT, which is the mask's third bit, in the background.
  [ -z "${!:-}" ] || grep -qs '^SigIgn:.*[4-7c-f]$' "/proc/$BASHPID/status"
}

if _perfsweep_must_relay; then
  for _perfsweep_signal in HUP INT QUIT TERM USR1 USR2; do
    trap "_perfsweep_signal=$_perfsweep_signal _perfsweep_stopped=yes" "$_perfsweep_signal"
  done
  _perfsweep_signal=
  "$BASH" -p "$PERFSWEEP_TRIAL_DIR/bin/srun" "$@" <&0 &
  _perfsweep_pid=$!
  # KILL cannot be caught. This reader sees it as an end without a line.
  coproc _perfsweep_reader {
    trap '' HUP INT QUIT TERM USR1 USR2
    read -r _ || builtin kill -KILL "$_perfsweep_pid"
  } 2>/dev/null
  while
    [ -z "$_perfsweep_signal" ] || builtin kill -s "$_perfsweep_signal" "$_perfsweep_pid" 2>/dev/null || :
    _perfsweep_signal= _perfsweep_status=0
    wait "$_perfsweep_pid" || _perfsweep_status=$?
    [ -n "$_perfsweep_signal" ]
  do :; done
  echo >&"${_perfsweep_reader[1]}"
  wait $! || :
  trap - HUP INT QUIT TERM USR1 USR2
else
  "$BASH" -p "$PERFSWEEP_TRIAL_DIR/bin/srun" "$@" || _perfsweep_status=$?
fi

[ -n "$_perfsweep_stopped" ] || {
  printf '\036srun %s %s %s %s\n%s\n' "$_perfsweep_status" "$_perfsweep_began" "$(wc -c <"$PERFSWEEP_TRIAL_DIR/log")" \
    "$_perfsweep_output" "$(((_perfsweep_status == 0)) || sed -n "${BASH_LINENO[1]},+60p" <"${BASH_SOURCE[2]-}")" \
    >>"$PERFSWEEP_TRIAL_DIR/calls"
} 2>/dev/null || :
return "$_perfsweep_status"

# Bash reads this through BASH_ENV, after the `__stages_*` settings that stages.py puts before it.
# It logs each command as it starts, with the statuses of the pipeline before. It must suit bash 3.2.

# Arguments: $BASH_SUBSHELL, $?, the statuses, and last $_, which bash sets again from a call's last argument.
# It fails when the watch must end.
__stages_log() {
  local IFS=' ' ticket command=${BASH_COMMAND:0:400} pipefail=0
  if [[ $1 != "${__stages_shell[0]}" ]]; then
    __stages_shell=("$1" "${BASHPID:-$RANDOM}" "${__stages_shell[1]}" free)
  fi
  if [[ -o pipefail ]]; then pipefail=1; fi
  if ! builtin read -r -n 1 -u "$__stages_tickets" ticket; then return 1; fi
  builtin printf '%s\t%s\t%s\t%s\t%s\t%s\n' "${__stages_shell[1]}" "${__stages_shell[2]}" "${#BASH_SOURCE[@]}" \
    "$pipefail" "${*:2:$#-2}" "${command//$'\n'/ }" >&"$__stages_file" || builtin :

  # Bash 3.2 gives no way to tell a process substitution from the shell that started it.
  if [[ -z ${BASHPID-} && $command == *[\<\>]\(* ]]; then return 1; fi
  case $command in
    # These would show our traps, or be changed by functrace.
    trap | 'trap -p'* | 'trap '[12\>]*'> '* | 'trap > '* | 'trap '*DEBUG* | 'trap '*RETURN*) return 1 ;;
    'set -v'* | 'set -'[a-z]v* | 'set -'[a-z][a-z]v* | 'set '*verbose* | *BASH_XTRACEFD=*) return 1 ;;
    'trap '*EXIT* | 'trap '*' exit'* | 'trap '*' 0' | 'trap '*' 0 '*) __stages_shell[3]=theirs ;;
    *)
      # No command follows a shell's last pipeline, so an empty EXIT trap supplies one. It is set this late because
      # it keeps bash from replacing itself with its last program, which changes `kill $!` and crash messages.
      if [[ ${__stages_shell[3]} == free && $__stages_last == *" ${command%% *} "* ]]; then
        __stages_shell[3]=ours
        builtin trap '{ builtin :; } 2>/dev/null' EXIT
      fi
      ;;
  esac
}

__stages_stop() {
  if [[ ${__stages_shell[3]} == ours ]]; then builtin trap - EXIT; fi
  builtin set +o functrace
}

# Where `sh` ran the line, this is some script that it started.
if [[ ${BASH_EXECUTION_STRING-} == "$__stages_line" ]]; then
  # The subshell level, an id, the parent's id, and whose the EXIT trap is. `set -a` does not export an array.
  __stages_shell=("$BASH_SUBSHELL" 0 0 free)
  __stages_trap='__stages_log "$BASH_SUBSHELL" "$?" ${PIPESTATUS[@]+"${PIPESTATUS[@]}"} "${_-}"'
  # The traps are removed out here, because bash restores a RETURN trap when a function returns.
  __stages_trap+=' || { __stages_shell[4]=$_; builtin trap - DEBUG RETURN; __stages_stop "${__stages_shell[4]}"; }'
  case $BASH_VERSION in
    # Here a trap's commands overwrite PIPESTATUS, but `case` and a command substitution do not.
    3.* | 4.[0-3].*)
      __stages_trap='case $BASH_COMMAND in
        *PIPESTATUS*) case $(__stages_log $((BASH_SUBSHELL - 1)) "$?" "${PIPESTATUS[@]}" _) in *) ;; esac ;;
        *) '$__stages_trap' ;; esac'
      ;;
  esac
  set -o functrace
  trap '{ builtin :; } 2>/dev/null' RETURN # a command to follow a function's last pipeline
  trap "{ $__stages_trap; } 2>/dev/null" DEBUG # the redirect hides it from `set -x`
fi

if [[ -n ${BASH_ENV-} ]]; then
  eval "__stages_startup=\"$BASH_ENV\"" # bash expands this name
  if [[ -e $__stages_startup ]]; then . "$__stages_startup"; fi
fi
{ : "$__stages_underscore"; } 2>/dev/null

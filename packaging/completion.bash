# Bash completion for rdma-rendezvous and rdma-rendezvousd. It reads their --help, so it always
# matches the installed release.
# shellcheck shell=bash

_rdma_rendezvous() {
  local program=${1/#\~/$HOME} current=$2 previous=$3 command=() help word words
  COMPREPLY=()
  # What follows "run --" is another program's command line.
  for word in "${COMP_WORDS[@]:0:COMP_CWORD}"; do
    [[ $word != -- ]] || { compopt -o default 2>/dev/null; return 0; }
  done
  [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
  [[ $program == *rendezvousd ]] || ((COMP_CWORD == 1)) || command=("${COMP_WORDS[1]}")
  help=$("$program" "${command[@]}" --help 2>/dev/null) || return 0

  # What precedes an option. CLI11 2.1 prints "  -h,--help" and "  --json"; 2.5 pads both.
  local margin=' {2,10}(-[a-z], *)?'
  # The name of the value that the previous word takes, such as FILE.
  local value='' pattern=$'\n'"$margin$previous ([A-Z]+)"
  [[ $previous == -* && $help =~ $pattern ]] && value=${BASH_REMATCH[2]}

  if [[ $value == FILE || $value == PATH ]]; then
    compopt -o default 2>/dev/null
  elif [[ $previous == --log-level ]]; then
    words="error warning info debug"
  elif [[ $value == HOST* ]]; then
    words=$(compgen -A hostname)
  elif [[ $value ]]; then
    return 0
  elif [[ $current == -* || $program == *rendezvousd ]]; then
    words=$(grep -oE "^$margin-[-a-z]+" <<<"$help" | tr , ' ')
  elif ((COMP_CWORD == 1)) || [[ $previous == help ]]; then
    words=help$'\n'$(sed -nE '/^Commands:/,/^$/s/^  ([a-z-]+).*/\1/p' <<<"$help")
  elif [[ ${command[0]} == store ]] && ((COMP_CWORD == 2)); then
    words=$(sed -n 's/^ *action ACTION[ A-Z]*//p' <<<"$help" | sed 's/,\| or / /g')
  elif [[ ${command[0]} == doctor ]]; then
    words=$(compgen -A hostname)
  elif [[ ${command[0]} == keygen ]]; then
    compopt -o default 2>/dev/null
  fi
  mapfile -t COMPREPLY < <(compgen -W "${words:-}" -- "$current")
}

complete -F _rdma_rendezvous rdma-rendezvous rdma-rendezvousd

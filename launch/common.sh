# shellcheck shell=bash
# Shared by the launch scripts, which keep to the bash 3.2 of macOS.

DRY_RUN=false
exec 3>&1 # A dry run prints here, even from inside $(...).

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
  say "$@"
  exit 1
}

# The comment at the top of the script.
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"; }

# The arguments as one line that a shell reads back as the same arguments.
quoted() {
  local line
  printf -v line '%q ' "$@"
  printf '%s\n' "${line% }"
}

# Runs a command, or in a dry run prints it.
perform() {
  if "$DRY_RUN"; then quoted "$@" >&3; else "$@"; fi
}

# require OPTION VALUE PATTERN DESCRIPTION
require() {
  [[ $2 =~ ^($3)$ ]] || die "$1 must be $4, not '$2'"
}

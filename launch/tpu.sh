#!/usr/bin/env bash
# Rents a TPU slice and runs toolformer on all of its workers.
#
#   tpu.sh OPTIONS create              request the slice, and wait for it
#   tpu.sh OPTIONS setup               install this clone's tracked files on every worker
#   tpu.sh OPTIONS run ARGUMENTS       start `toolformer ARGUMENTS` on every worker, and return
#   tpu.sh OPTIONS logs [WORKER]       follow the output of a worker (default 0)
#   tpu.sh OPTIONS status              the state of the slice, and of the job on each worker
#   tpu.sh OPTIONS stop                make the job save and exit
#   tpu.sh OPTIONS delete              give the slice back
#   tpu.sh OPTIONS relaunch ARGUMENTS  create, setup and run, again after each pre-emption; then delete
#
#   --name NAME --project PROJECT --zone ZONE --accelerator v5e-32    all four are needed
#   --route queued|gce    queued resources (the default), or Compute Engine
#   --spot                cheaper, and can be pre-empted
#   --autocheckpoint      ask for SIGTERM before maintenance (queued only; needs `gcloud alpha`)
#   --create-flag FLAG    passed on to the request or the instance template; can be repeated
#   --data gs://FOLDER    copied to every worker by setup, as TOOLFORMER_DATA
#   --extras A,B          extras of the package to install
#   --env NAME            give the job this variable of your environment, such as HF_TOKEN; can be repeated
#   --poll SECONDS        between looks at the slice (default 60)
#   --yes                 delete without asking
#   --dry-run             print the commands, and run none
set -euo pipefail
CALLERS_VARIABLES=$(export -p) # Saved before this script sets any of the same name.
HERE=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=launch/common.sh
. "$HERE/common.sh"

PREEMPTED=75 # The status of a job that has saved, and will resume.
MAX_LAUNCHES=100
SOURCE=toolformer/source # On a worker, from its home.
NAME='' PROJECT='' ZONE='' ACCELERATOR='' ROUTE=queued DATA='' EXTRAS='' POLL=60 VARIABLES=''
SPOT=false AUTOCHECKPOINT=false YES=false CREATE_FLAGS=(--scopes=https://www.googleapis.com/auth/cloud-platform)

# Prints the command that exports a variable with the value that the caller gave it.
exported() (
  [[ $1 =~ ^[A-Za-z_][A-Za-z0-9_]*$ ]] && unset "$1" && { eval "$CALLERS_VARIABLES" 2>/dev/null || true; } &&
    [[ ${!1+is_set} ]] && printf 'export %s=%q' "$1" "${!1}"
)

while [[ ${1-} == -* ]]; do
  case $1 in
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    --spot) SPOT=true ;;
    --autocheckpoint) AUTOCHECKPOINT=true ;;
    --yes) YES=true ;;
    --dry-run) DRY_RUN=true ;;
    -h | --help) usage && exit ;;
    *)
      case $1 in
        --name) NAME=${2-} ;;
        --project) PROJECT=${2-} ;;
        --zone) ZONE=${2-} ;;
        --accelerator) ACCELERATOR=${2-} ;;
        --route) ROUTE=${2-} ;;
        --create-flag) CREATE_FLAGS+=("${2-}") ;;
        --data) DATA=${2-} ;;
        --extras) EXTRAS=${2-} ;;
        # The message does not repeat the argument, which may be the secret itself.
        --env) VARIABLES+=$(exported "${2-}")$'\n' || die "--env takes the name of an exported variable, and no value" ;;
        --poll) POLL=${2-} ;;
        *) die "unknown option $1; see --help" ;;
      esac
      (($# > 1)) || die "$1 needs a value"
      shift
      ;;
  esac
  shift
done
require 'the command' "${1-}" 'create|setup|run|logs|status|stop|delete|relaunch' 'one of those in --help'
require --name "$NAME" '[a-z]([-a-z0-9]{0,50}[a-z0-9])?' 'lower-case letters, digits and hyphens'
require --project "$PROJECT" '[a-z][-a-z0-9.:]+' 'the ID of a project'
require --zone "$ZONE" '[a-z]+-[a-z]+[0-9]+-[a-z0-9]+' 'a zone such as us-east5-a'
require --accelerator "$ACCELERATOR" '(v3|v4|v5e|v5p|v6e|tpu7x)-[1-9][0-9]{0,4}' 'a slice such as v5e-32'
require --route "$ROUTE" 'queued|gce' 'queued or gce'
require --data "$DATA" '(gs://.+)?' 'a gs:// folder'
require --poll "$POLL" '[0-9]+' 'a number of seconds'

# The number in a slice's name counts chips for v5e and v6e, and otherwise cores, of which a chip has two.
GENERATION=${ACCELERATOR%-*} SIZE=${ACCELERATOR#*-}
case $GENERATION in
  v5e | v6e) CHIPS=$SIZE ;;
  *) CHIPS=$((SIZE / 2)) ;;
esac
WORKERS=$((SIZE <= 8 ? 1 : CHIPS / 4))

cloud() { perform gcloud "$@" --project="$PROJECT" --quiet; }

# A route defines slice_create, slice_delete, on_worker N COMMAND, on_all COMMAND, copy_to_all FILE, and
# slice_state, which prints absent, pending, ready, lost or failed, and fails if it cannot tell.
case $ROUTE in
  queued)
    # shellcheck source=launch/queued_resources.sh
    . "$HERE/queued_resources.sh"
    ;;
  gce)
    # shellcheck source=launch/compute_engine.sh
    . "$HERE/compute_engine.sh"
    ;;
esac

worker() { quoted bash "$SOURCE/launch/worker.sh" "$@"; }

# for_job VERB ARGUMENTS: the worker's command for the job that has these arguments.
for_job() {
  if ((WORKERS > 1)); then set -- "$@" hosts.detect=true; fi
  worker "$@"
}

confirm() {
  if "$YES" || "$DRY_RUN"; then return; fi
  local answer=''
  printf '%s [y/N] ' "$1" >&2
  read -r answer || true
  [[ $answer == y || $answer == yes ]] || die "nothing was deleted"
}

# Returns once the slice is ready. One that was pre-empted is replaced if $1 is true.
acquire() {
  if "$DRY_RUN"; then
    slice_create
    return
  fi
  local state
  state=$(slice_state) # A first failure is a wrong project or login. Later ones are waited out.
  until [[ $state == ready ]]; do
    case $state in
      absent) slice_create ;;
      lost) if "$1"; then slice_delete; else die "$NAME was pre-empted or is incomplete; delete it first"; fi ;;
      failed) die "the request for $NAME failed; see why in the Cloud console, then delete it" ;;
      *) say "waiting for $NAME" && sleep "$POLL" ;;
    esac
    state=$(slice_state) || state=unknown
  done
}

# Fixes the code and its packages' versions, so that every worker and every relaunch installs the same.
pack() {
  git -C "$HERE/.." ls-files -z | tar -czf "$FOLDER/toolformer.tar.gz" -C "$HERE/.." --null -T -
  PACKAGES_AS_OF=$(git -C "$HERE/.." log -1 --format=%cI -- setup.cfg)
}

# This and `start` are called in conditions, where `set -e` is off: hence the chains.
install() {
  local when_idle="flock --nonblock --shared toolformer/lock true || { echo 'stop the job first' >&2; exit 1; }"
  copy_to_all "$FOLDER/toolformer.tar.gz" &&
    on_all "mkdir -p $SOURCE; $when_idle; tar -xzf toolformer.tar.gz -C $SOURCE && $(
      worker setup "$EXTRAS" "$DATA" "$PACKAGES_AS_OF"
    )"
}

# Variables travel in a private file, as a command line would show in logs and in the list of processes.
start() {
  if [[ $VARIABLES ]]; then
    (umask 077 && printf %s "$VARIABLES" >"$FOLDER/toolformer.env") && copy_to_all "$FOLDER/toolformer.env" || return
  fi
  on_all "$(for_job start "$@")"
}

require_bucket() {
  local argument
  for argument; do
    [[ $argument != run_dir=gs://?* ]] || return 0
  done
  die "add run_dir=gs://BUCKET/FOLDER: workers share no disk, and lose their own when pre-empted"
}

# Waits until no worker runs the job with these arguments, and prints finished, preempted or failed.
outcome() {
  local state jobs
  while true; do
    sleep "$POLL"
    jobs=$(on_all "$(for_job status "$@")") || jobs='job: unreachable'
    # Asked second, because a pre-emption first shows as a crash of the workers that are left.
    state=$(slice_state) || continue
    if (($(grep -c '^job: exit 0$' <<<"$jobs") == WORKERS)); then
      echo finished && return
    elif [[ $state != ready ]]; then
      echo preempted && return
    elif grep -Eq '^job: (ours|unreachable)' <<<"$jobs"; then
      continue
    elif grep -Eq "^job: (exit $PREEMPTED|none|running)$" <<<"$jobs"; then
      echo preempted && return
    elif [[ ${has_crashed-} ]]; then
      echo failed && return
    fi
    local has_crashed=true # The state of a slice can lag, so it is looked at once more.
  done
}

relaunch() {
  confirm "Delete $NAME in $ZONE, with its disks, whenever it is pre-empted and when the run has finished or failed?"
  local launch jobs failures=0
  pack
  for ((launch = 1; launch <= MAX_LAUNCHES; launch++)); do
    acquire true
    # The same job is taken over if it still runs, so this script too can be interrupted and run again.
    jobs=$(on_all "$(for_job status "$@")" 2>/dev/null) || true
    [[ $jobs != *'job: running'* ]] || die "$NAME is running another job; \`stop\` it, or choose another --name"
    if [[ $jobs != *'job: ours'* ]] && ! { install && start "$@"; }; then
      # New workers refuse connections for a while, and can be pre-empted before they are set up.
      ((++failures < 5)) || die "could not start the job. $NAME still exists, and is billed"
      sleep "$POLL"
      continue
    fi
    failures=0
    case $(if "$DRY_RUN"; then echo finished; else outcome "$@"; fi) in
      finished)
        "$DRY_RUN" || say "the run has finished"
        slice_delete
        return
        ;;
      preempted) say "pre-empted; launching again" ;;
      *) # An idle slice is billed. The run is in its bucket, so only the logs have to be saved.
        on_all "tail -n 200 toolformer/log" >&2 || true
        slice_delete
        die "the job failed, as the logs above show. $NAME was deleted"
        ;;
    esac
  done
  die "gave up after $MAX_LAUNCHES launches. $NAME may still exist, and be billed"
}

FOLDER=$(mktemp -d)
trap 'rm -r "$FOLDER"' EXIT

case $1 in
  create) acquire false ;;
  setup)
    pack
    install
    ;;
  run)
    (($# > 1)) || die "run needs the arguments of toolformer, such as: train --config quickstart"
    ((WORKERS == 1)) || require_bucket "${@:2}"
    start "${@:2}"
    ;;
  logs)
    require 'the worker' "${2-0}" '0|[1-9][0-9]{0,4}' 'a number'
    ((${2-0} < WORKERS)) || die "$ACCELERATOR has workers 0 to $((WORKERS - 1))"
    on_worker "${2-0}" "$(worker logs)"
    ;;
  status)
    state=$(slice_state)
    "$DRY_RUN" || echo "slice: $state"
    if "$DRY_RUN" || [[ $state == ready ]]; then on_all "$(worker status)"; fi
    ;;
  stop) on_all "$(worker stop)" ;;
  delete)
    confirm "Delete $NAME in $ZONE, with everything on its disks?"
    slice_delete
    ;;
  relaunch)
    require_bucket "${@:2}"
    relaunch "${@:2}"
    ;;
esac

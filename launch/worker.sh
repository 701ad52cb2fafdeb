#!/usr/bin/env bash
# What tpu.sh runs on each worker. All that it keeps is in ~/toolformer.
set -euo pipefail
ROOT=$HOME/toolformer
cd "$ROOT/source"

# The job holds this lock, so a job that was killed, or lost to a reboot, is never taken for a running one.
is_running() { ! flock --nonblock --shared "$ROOT/lock" true; }

case $1 in
  setup) # EXTRAS DATA DATE
    # The images' own Python is too old, so uv fetches one.
    python3 -m pip --version >/dev/null || { sudo apt-get -q update && sudo apt-get -qy install python3-pip; }
    python3 -m pip install --quiet --upgrade --target "$ROOT/uv" uv
    "$ROOT/uv/bin/uv" venv --quiet --allow-existing --python 3.12 "$ROOT/venv"
    "$ROOT/uv/bin/uv" pip install --quiet --python "$ROOT/venv" --exclude-newer "$4" \
      --editable ".[gcs${2:+,$2}]" 'jax[tpu]'
    mkdir -p "$ROOT/data"
    [[ -z $3 ]] || gcloud storage rsync --recursive "$3" "$ROOT/data"
    ;;
  start) # ARGUMENTS
    variables=''
    if [[ -f ~/toolformer.env ]]; then variables=$(<~/toolformer.env) && rm ~/toolformer.env; fi
    exec 9>"$ROOT/lock"
    flock --wait 2 9 || { echo "a job is already running; stop it first" >&2 && exit 1; }
    rm -f "$ROOT/status" "$ROOT/pid"
    printf '%s\0' "${@:2}" >"$ROOT/arguments"
    (
      export TOOLFORMER_DATA=$ROOT/data
      eval "$variables" # Unlike `env`, this shows no value in the list of processes.
      exec setsid nohup bash launch/worker.sh job "${@:2}"
    ) >>"$ROOT/log" 2>&1 </dev/null &
    ;;
  job) # ARGUMENTS
    trap : TERM # At shutdown every process gets this signal. The job must have time to save.
    status=0
    bash -c 'echo $$ >"$0" && exec "$@"' "$ROOT/pid" "$ROOT/venv/bin/toolformer" "${@:2}" || status=$?
    echo "$status" >"$ROOT/status"
    ;;
  status) # [ARGUMENTS]: says whether a running job has these, and ignores one that ended with others.
    is_same=false
    if printf '%s\0' "${@:2}" | cmp -s - "$ROOT/arguments"; then is_same=true; fi
    if is_running; then
      if "$is_same"; then echo 'job: ours'; else echo 'job: running'; fi
    elif [[ -s $ROOT/status ]] && { "$is_same" || (($# == 1)); }; then
      echo "job: exit $(<"$ROOT/status")"
    else
      echo 'job: none'
    fi
    ;;
  stop)
    if is_running; then kill -TERM "$(<"$ROOT/pid")"; fi
    ;;
  logs) tail -n 100 -F "$ROOT/log" ;;
esac

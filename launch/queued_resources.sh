# shellcheck shell=bash
# The route of tpu.sh through the Cloud TPU API. The request and its TPU are both called $NAME.

case $GENERATION in
  v3 | v4) RUNTIME=tpu-ubuntu2204-base ;;
  v5e) RUNTIME=v2-alpha-tpuv5-lite ;;
  v5p) RUNTIME=v2-alpha-tpuv5 ;;
  v6e) RUNTIME=v2-alpha-tpuv6e ;;
  *) die "queued resources do not offer $GENERATION; use --route gce" ;;
esac

slice_create() {
  local command=(compute tpus queued-resources create "$NAME")
  if "$AUTOCHECKPOINT"; then command=(alpha "${command[@]}" --autocheckpoint-enabled); fi
  if "$SPOT"; then command+=(--spot); fi
  cloud "${command[@]}" --zone="$ZONE" --node-id="$NAME" --accelerator-type="${ACCELERATOR/v5e/v5litepod}" \
    --runtime-version="$RUNTIME" "${CREATE_FLAGS[@]}"
}

slice_delete() { cloud compute tpus queued-resources delete "$NAME" --zone="$ZONE" --force; }

slice_state() {
  local state
  # Unlike `describe`, `list` tells a request that does not exist from a call that failed.
  state=$(cloud compute tpus queued-resources list --zone="$ZONE" --filter="name~/$NAME\$" \
    --format='value(state.state)') || return
  case $state in
    '') echo absent ;;
    ACTIVE) echo ready ;;
    SUSPENDED) echo lost ;;
    FAILED) echo failed ;;
    *) echo pending ;;
  esac
}

on_worker() { cloud compute tpus tpu-vm ssh "$NAME" --zone="$ZONE" --worker="$1" --command="$2"; }

on_all() { on_worker all "$1"; }

copy_to_all() { cloud compute tpus tpu-vm scp "$1" "$NAME:" --zone="$ZONE" --worker=all; }

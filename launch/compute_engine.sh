# shellcheck shell=bash
# The route of tpu.sh through Compute Engine: a managed instance group, its instance template and, where
# there are several workers, its workload policy. All three are called $NAME.

REGION=${ZONE%-*}
IMAGE=ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e
case $GENERATION in
  v5p) MACHINE=ct5p-hightpu-4t ;;
  v6e) MACHINE=ct6e-standard-$((CHIPS / WORKERS))t ;;
  tpu7x) MACHINE=tpu7x-standard-4t IMAGE=ubuntu-accel-2404-amd64-tpu-tpu7x ;;
  *) die "Compute Engine does not offer $GENERATION; use --route queued" ;;
esac
case $GENERATION-$CHIPS in
  v6e-[148] | *-4) TOPOLOGY='' ;;
  v6e-16) TOPOLOGY=4x4 ;;
  v6e-32) TOPOLOGY=4x8 ;;
  v6e-64) TOPOLOGY=8x8 ;;
  v6e-128) TOPOLOGY=8x16 ;;
  v6e-256) TOPOLOGY=16x16 ;;
  *-8) TOPOLOGY=2x2x2 ;;
  *-16) TOPOLOGY=2x2x4 ;;
  *-32) TOPOLOGY=2x4x4 ;;
  *-64) TOPOLOGY=4x4x4 ;;
  *-128) TOPOLOGY=4x4x8 ;;
  *-256) TOPOLOGY=4x8x8 ;;
  *) die "no topology is known for $ACCELERATOR" ;;
esac
if "$AUTOCHECKPOINT"; then die "--autocheckpoint needs --route queued"; fi

slice_create() {
  local template=(--machine-type="$MACHINE" --maintenance-policy=TERMINATE --boot-disk-size=200GB)
  local group=(--size="$WORKERS" --template="$NAME" --default-action-on-vm-failure=do-nothing)
  if "$SPOT"; then template+=(--provisioning-model=SPOT --instance-termination-action=STOP); fi
  cloud compute instance-templates create "$NAME" "${template[@]}" --image-family="$IMAGE" \
    --image-project=ubuntu-os-accelerator-images "${CREATE_FLAGS[@]}"
  if [[ $TOPOLOGY ]]; then
    cloud compute resource-policies create workload-policy "$NAME" --region="$REGION" --type=high-throughput \
      --accelerator-topology="$TOPOLOGY"
    group+=(--target-size-policy-mode=bulk)
    group+=(--workload-policy="projects/$PROJECT/regions/$REGION/resourcePolicies/$NAME")
  fi
  cloud compute instance-groups managed create "$NAME" --zone="$ZONE" "${group[@]}"
}

# listed FILTER KIND...: prints the resource of that kind called $NAME, if there is one.
listed() {
  cloud compute "${@:2}" list --filter="name~^$NAME\$${1:+ AND $1}" --format='value(name)' || return
  if "$DRY_RUN"; then echo "$NAME"; fi
}

# A creation that failed half way leaves only some of the three.
slice_delete() {
  local group policy template
  group=$(listed "zone:$ZONE" instance-groups managed)
  policy=$(listed "region:$REGION" resource-policies)
  template=$(listed '' instance-templates)
  [[ -z $group ]] || cloud compute instance-groups managed delete "$NAME" --zone="$ZONE"
  [[ -z $policy ]] || cloud compute resource-policies delete "$NAME" --region="$REGION"
  [[ -z $template ]] || cloud compute instance-templates delete "$NAME"
}

# One field of each instance, a line each.
instances() {
  cloud compute instance-groups managed list-instances "$NAME" --zone="$ZONE" --format="value($1)"
}

slice_state() {
  local found
  found=$(listed "zone:$ZONE" instance-groups managed) || return
  if [[ -z $found ]]; then
    found=$(listed '' instance-templates) || return
    if [[ $found ]]; then echo lost; else echo absent; fi
    return
  fi
  found=$(instances instanceStatus) || return
  if (($(grep -c RUNNING <<<"$found") == WORKERS)); then
    echo ready
  elif grep -Eq 'STOPP|TERMINATED|SUSPEND' <<<"$found"; then
    echo lost
  else
    echo pending
  fi
}

worker_names() {
  instances 'instance.basename()' | sort || return
  if "$DRY_RUN"; then seq -f "$NAME-%g" 0 $((WORKERS - 1)); fi
}

ssh_to() { cloud compute ssh "$1" --zone="$ZONE" --command="$2"; }

scp_to() { cloud compute scp "$2" "$1:" --zone="$ZONE"; }

# for_all FUNCTION ARGUMENT. The first worker goes alone, since gcloud may have to make and add a key.
for_all() {
  local names name pid pids='' status=0
  names=$(worker_names) && [[ $names ]] && "$1" "${names%%$'\n'*}" "$2" || return
  for name in $(tail -n +2 <<<"$names"); do
    "$1" "$name" "$2" &
    pids+=" $!"
  done
  for pid in $pids; do wait "$pid" || status=$?; done
  return "$status"
}

on_worker() {
  local name
  name=$(worker_names | sed -n "$(($1 + 1))p")
  ssh_to "$name" "$2"
}

on_all() { for_all ssh_to "$1"; }

copy_to_all() { for_all scp_to "$1"; }

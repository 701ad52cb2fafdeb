"""Stands in for gcloud. It records its arguments, keeps resources as files, and gives each worker a home.

`$CLOUD` is its folder. It refuses any command or flag that is not below: check a new one against
cloud.google.com/sdk/gcloud/reference before adding it.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

QUEUED = "compute tpus queued-resources"
GROUPS = "compute instance-groups managed"
REQUEST = "zone node-id accelerator-type runtime-version spot scopes service-account labels"
FLAGS = {
    f"{QUEUED} create": REQUEST,
    f"alpha {QUEUED} create": f"{REQUEST} autocheckpoint-enabled",
    f"{QUEUED} delete": "zone force",
    f"{QUEUED} list": "zone filter",
    "compute tpus tpu-vm ssh": "zone worker command",
    "compute tpus tpu-vm scp": "zone worker",
    "compute instance-templates create": "machine-type maintenance-policy provisioning-model image-family "
    "image-project instance-termination-action boot-disk-size scopes service-account labels",
    "compute instance-templates delete": "",
    "compute instance-templates list": "filter",
    "compute resource-policies create workload-policy": "region type accelerator-topology",
    "compute resource-policies delete": "region",
    "compute resource-policies list": "filter",
    f"{GROUPS} create": "zone size template target-size-policy-mode workload-policy "
    "default-action-on-vm-failure",
    f"{GROUPS} delete": "zone",
    f"{GROUPS} list": "filter",
    f"{GROUPS} list-instances": "zone",
    "compute ssh": "zone command",
    "compute scp": "zone",
    "storage rsync": "recursive",
}
CLOUD = Path(os.environ["CLOUD"])
WORKERS = [CLOUD / "homes" / f"worker-{n}" for n in range(2)]


def ssh(homes, command):
    login = {name: os.environ[name] for name in ("PATH", "CLOUD")}  # SSH passes on no other variable.
    statuses = [
        subprocess.run(["bash", "-c", command], cwd=home, env=login | {"HOME": str(home)}).returncode
        for home in homes
    ]
    return max(statuses)


def main(arguments):
    with (CLOUD / "calls").open("a") as log:
        log.write(json.dumps(arguments) + "\n")
    command = next(c for c in FLAGS if arguments[: len(c.split())] == c.split())
    flags = dict(a[2:].partition("=")[::2] for a in arguments if a.startswith("--"))
    names = [a for a in arguments[len(command.split()) :] if not a.startswith("--")]
    assert flags.keys() <= {*FLAGS[command].split(), "project", "quiet", "format"}, flags
    kind, verb = command.removeprefix("alpha ").removesuffix(" workload-policy").rsplit(" ", 1)
    resource, is_slice, is_preempted = CLOUD / kind, kind in (QUEUED, GROUPS), (CLOUD / "preempted").exists()

    if verb == "list" and (CLOUD / "outage").exists():  # One call fails.
        (CLOUD / "outage").unlink()
        return 1
    if verb == "create":
        resource.touch(exist_ok=False)
        for home in WORKERS if is_slice else []:
            home.mkdir(parents=True)
    elif verb == "delete":
        resource.unlink()
        if is_slice:
            shutil.rmtree(CLOUD / "homes")
            (CLOUD / "preempted").unlink(missing_ok=True)
    elif verb == "list" and resource.exists():
        print("pod" if kind != QUEUED else "SUSPENDED" if is_preempted else "ACTIVE")
    elif verb == "list-instances":
        statuses = ["RUNNING", "TERMINATED" if is_preempted else "RUNNING"]
        print(*(statuses if "Status" in flags["format"] else [home.name for home in WORKERS]), sep="\n")
    elif verb in ("ssh", "scp"):
        target = flags.get("worker", names[-1].removeprefix("worker-").rstrip(":"))
        homes = WORKERS if target == "all" else [WORKERS[int(target)]]
        if is_preempted:
            return 255
        if verb == "ssh":
            return ssh(homes, flags["command"])
        for home in homes:
            copy = Path(shutil.copy(names[0], home))
            assert copy.suffix != ".env" or copy.stat().st_mode & 0o077 == 0
    return 0


sys.exit(main(sys.argv[1:]))

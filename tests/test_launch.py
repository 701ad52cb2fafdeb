"""The launch scripts, against stand-ins. They come first on PATH, so no real gcloud or Slurm is run."""

import datetime
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from toolformer_jax.model import accelerators

ROOT = Path(__file__).parents[1]
ROUTES = ["queued", "gce"]
AWKWARD = ["two words", "it's", '"$(touch ran)"', "`touch ran`;touch ran", "*", "a\nb", "\\", "", "é"]
TRAIN = ["train", "--config", "quickstart", "run_dir=gs://bucket/run"]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the workers' script needs Linux")

# Does what the line of $CLOUD/script for this launch says, after recording its arguments.
TOOLFORMER = r"""
name=${HOME##*/}
printf '%s\0' "$@" > "$CLOUD/$name.arguments"
printf '%s\0' "${HF_TOKEN-}" "${ZONE-}" > "$CLOUD/$name.variables"
echo "$name started" | tee -a "$CLOUD/$name.launches"
eval "$(sed -n "$(wc -l < "$CLOUD/$name.launches")p" "$CLOUD/script")"
"""
STAND_INS = {
    "gcloud": shlex.join([sys.executable, "-IS", str(ROOT / "tests/stand_in_gcloud.py")]) + ' "$@"',
    "python3": 'install -Dt ~/toolformer/uv/bin "$CLOUD/bin/uv"',
    "uv": 'echo "$@" >> "$CLOUD/uv"; install -Dt ~/toolformer/venv/bin "$CLOUD/bin/toolformer"',
    "toolformer": TOOLFORMER,
    "tail": f'[[ $3 == -F ]] && exec cat "$4"; exec {shutil.which("tail")} "$@"',
    "sudo": "exit 1",
    "sbatch": "while [[ $1 == --* ]]; do\n"
    "[[ $1 == --cpus-per-task=* ]] && export SLURM_CPUS_PER_TASK=${1#*=}; shift; done\n"
    'cp "$1" copy; SLURM_JOB_ID=7 exec bash copy "${@:2}"',
    "srun": 'echo "$1 $XLA_PYTHON_CLIENT_MEM_FRACTION" > srun; HOME=/node BATCH=$PPID exec "${@:2}"',
    "scontrol": 'echo "$@" > "$CLOUD/scontrol"',
}


class Cloud:
    def __init__(self, folder):
        self.folder = folder
        (folder / "bin").mkdir()
        for name, body in STAND_INS.items():
            (folder / "bin" / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
            (folder / "bin" / name).chmod(0o755)
        self.script("exit 0")

    def script(self, *launches):
        (self.folder / "script").write_text("\n".join(launches) + "\n")

    def run(self, script, *arguments, answer="", status=0):
        path = f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            [ROOT / "launch" / script, *arguments],
            cwd=self.folder,
            env=os.environ | {"CLOUD": str(self.folder), "PATH": path},
            input=answer,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stderr
        return done

    def tpu(self, route, *arguments, accelerator="v5p-16", **keywords):
        where = "--name=pod", "--project", "lab", "--zone", "us-east5-a", "--accelerator", accelerator
        return self.run("tpu.sh", *where, "--route", route, "--poll", "0", *arguments, **keywords)

    def calls(self, verb=None):
        log = self.folder / "calls"
        calls = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
        return [call for call in calls if verb is None or verb in call]

    def arguments(self, worker):
        return (self.folder / f"{worker}.arguments").read_text().split("\0")[:-1]

    def wait_for(self, route, job):
        deadline = time.monotonic() + 60
        while self.tpu(route, "status").stdout != "slice: ready\n" + f"job: {job}\n" * 2:
            assert time.monotonic() < deadline


@pytest.fixture
def cloud(tmp_path):
    return Cloud(tmp_path)


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not installed")
def test_shellcheck_passes():
    subprocess.run(["shellcheck", "--external-sources", *ROOT.glob("launch/*.sh")], cwd=ROOT, check=True)


@pytest.mark.parametrize("route", ROUTES)
def test_the_life_of_a_slice(route, cloud):
    cloud.script("trap 'exit 75' TERM; touch ~/ready; for _ in {1..600}; do sleep 0.1; done")
    cloud.tpu(route, "--spot", "--create-flag", "--labels=team=a b", "create")
    assert "--labels=team=a b" in cloud.calls("create")[0]
    cloud.tpu(route, "--data", "gs://bucket/my data", "--extras", "a,b", "setup")
    assert [call[3] for call in cloud.calls("rsync")] == ["gs://bucket/my data"] * 2
    assert "--editable .[gcs,a,b] jax[tpu]" in (cloud.folder / "uv").read_text()

    cloud.tpu(route, "run", *TRAIN, *AWKWARD)
    cloud.wait_for(route, "running")
    assert "already running" in cloud.tpu(route, "run", *TRAIN, status=1).stderr
    assert "stop the job first" in cloud.tpu(route, "setup", status=1).stderr
    assert "another job" in cloud.tpu(route, "--yes", "relaunch", *TRAIN, status=1).stderr
    assert cloud.tpu(route, "logs", "1").stdout == "worker-1 started\n"
    cloud.tpu(route, "stop")
    cloud.wait_for(route, "exit 75")
    for worker in ("worker-0", "worker-1"):
        assert cloud.arguments(worker) == [*TRAIN, *AWKWARD, "hosts.detect=true"]
    assert not list(cloud.folder.rglob("ran"))

    for answer in ("", "n\n", "\n"):
        assert "nothing was deleted" in cloud.tpu(route, "delete", answer=answer, status=1).stderr
    assert not cloud.calls("delete")
    cloud.tpu(route, "delete", answer="y\n")
    assert len(cloud.calls("delete")) == len(cloud.calls("create"))
    assert cloud.tpu(route, "status").stdout == "slice: absent\n"


@pytest.mark.parametrize("route", ROUTES)
def test_relaunch_outlasts_preemption_maintenance_and_an_outage(route, cloud):
    preempt = '[[ $name == worker-0 ]] || touch "$CLOUD/preempted"; exit 1'
    cloud.script(preempt, 'touch "$CLOUD/outage"; exit 75', "exit 0")
    cloud.tpu(route, "relaunch", *TRAIN, status=1)
    assert not cloud.calls()  # It asks first.
    cloud.tpu(route, "relaunch", *TRAIN, answer="y\n")
    assert (cloud.folder / "worker-1.launches").read_text().count("started") == 3
    # Only the pre-emption costs a slice.
    assert len(cloud.calls("create")) == len(cloud.calls("delete")) == 2 * (1 if route == "queued" else 3)
    [date] = set(re.findall(r"pip install .*--exclude-newer (\S+)", (cloud.folder / "uv").read_text()))
    assert datetime.datetime.fromisoformat(date).tzinfo


def test_relaunch_takes_over_the_same_job(cloud):
    # The job ends once `relaunch` has looked at it twice.
    cloud.script(
        'for _ in {1..600}; do (($(grep -c "sh status" "$CLOUD/calls") > 1)) && break; sleep 0.1; done'
    )
    for command in (
        ["create"],
        ["setup"],
        ["run", *TRAIN, *AWKWARD],
        ["--yes", "relaunch", *TRAIN, *AWKWARD],
    ):
        cloud.tpu("queued", *command)
    assert (cloud.folder / "worker-1.launches").read_text().count("started") == 1
    assert cloud.calls("delete")


@pytest.mark.parametrize("route", ROUTES)
def test_variables_reach_the_job_and_no_command_line_or_log(route, cloud, monkeypatch):
    secret = "hf_made_up " + " ".join(AWKWARD)
    monkeypatch.setenv("HF_TOKEN", secret)
    monkeypatch.setenv("ZONE", "the caller's")
    cloud.script(
        'grep -rl hf_made_up ~/toolformer.env ~/toolformer/log /proc/$PPID/cmdline >> "$CLOUD/found"; :'
    )
    command = ["--env", "HF_TOKEN", "--env=ZONE", "--yes", "relaunch", *TRAIN]
    outputs = [cloud.tpu(route, *command), cloud.tpu(route, "--dry-run", *command)]
    outputs.append(cloud.tpu(route, "--env", f"HF_TOKEN={secret}", "status", status=1))
    assert (cloud.folder / "worker-1.variables").read_text() == f"{secret}\0the caller's\0"
    assert "hf_made_up" not in str([cloud.calls(), [(done.stdout, done.stderr) for done in outputs]])
    assert (cloud.folder / "found").read_text() == ""
    assert not list(cloud.folder.rglob("ran"))


def test_relaunch_shows_the_log_of_a_job_that_fails_and_deletes_the_slice(cloud):
    cloud.script("exit 1")
    assert "worker-0 started" in cloud.tpu("queued", "--yes", "relaunch", *TRAIN, status=1).stderr
    assert (cloud.folder / "worker-0.launches").read_text().count("started") == 1
    assert cloud.calls("delete")


@pytest.mark.parametrize("route", ROUTES)
def test_a_dry_run_prints_what_would_be_run(route, cloud):
    printed = cloud.tpu(route, "--dry-run", "create").stdout
    for command in (
        ["setup"],
        ["run", *TRAIN],
        ["logs"],
        ["status"],
        ["stop"],
        ["delete"],
        ["relaunch", *TRAIN],
    ):
        assert cloud.tpu(route, "--dry-run", *command).stdout.startswith("gcloud compute ")
    assert not cloud.calls()
    cloud.tpu(route, "create")
    assert [shlex.split(line)[1:] for line in printed.splitlines()] == cloud.calls("create")


@pytest.mark.parametrize(
    ("route", "accelerator", "flags"),
    [
        ("queued", "v4-32", "--accelerator-type=v4-32 --runtime-version=tpu-ubuntu2204-base --spot"),
        ("queued", "v5e-32", "--accelerator-type=v5litepod-32 --runtime-version=v2-alpha-tpuv5-lite"),
        ("gce", "v6e-8", "--machine-type=ct6e-standard-8t --provisioning-model=SPOT"),
        ("gce", "v6e-32", "--machine-type=ct6e-standard-4t --accelerator-topology=4x8"),
        ("gce", "v5p-32", "--machine-type=ct5p-hightpu-4t --accelerator-topology=2x2x4"),
        ("gce", "tpu7x-128", "--machine-type=tpu7x-standard-4t --accelerator-topology=4x4x4"),
    ],
)
def test_slices_are_requested_by_googles_names(route, accelerator, flags, cloud):
    printed = set(cloud.tpu(route, "--spot", "--dry-run", "create", accelerator=accelerator).stdout.split())
    assert set(flags.split()) <= printed
    assert route == "queued" or f"--size={accelerators.find_slice(accelerator).hosts}" in printed


def test_autocheckpoint_uses_the_alpha_command(cloud):
    cloud.tpu("queued", "--autocheckpoint", "create")
    assert {"alpha", "--autocheckpoint-enabled"} <= set(cloud.calls("create")[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--name", "a|.*", "delete"], "--name must be"),
        (["--accelerator", "tpu7x-8", "create"], "use --route gce"),
        (["--zonne", "x", "create"], "unknown option --zonne"),
        (["--zone"], "--zone needs a value"),
        (["--env", "NOT_EXPORTED", "create"], "--env takes the name of an exported variable"),
        (["launch"], "the command must be"),
        (["run", "train", "--config", "quickstart"], "add run_dir=gs://"),
        (["logs", "2"], "workers 0 to 1"),
    ],
)
def test_mistakes_get_one_line_and_reach_no_cloud(arguments, message, cloud):
    (line,) = cloud.tpu("queued", *arguments, status=1).stderr.splitlines()
    assert message in line
    assert not cloud.calls()


@pytest.mark.parametrize(
    ("job", "status", "is_requeued"),
    [("exit 0", 0, False), ("exit 1", 1, False), ("exit 75", 75, True), ("kill $BATCH; exit 75", 75, False)],
)
def test_slurm_requeues_only_a_job_that_saved_at_its_time_limit(job, status, is_requeued, cloud):
    cloud.script(job)
    cloud.run("slurm.sh", "--nodes", "2", *TRAIN, *AWKWARD, status=status)
    assert cloud.arguments("node") == [*TRAIN, *AWKWARD, "hosts.detect=true"]
    assert (cloud.folder / "scontrol").exists() == is_requeued


def test_slurm_hands_its_tasks_their_cpus_and_the_callers_variables(cloud, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    monkeypatch.delenv("XLA_PYTHON_CLIENT_MEM_FRACTION", raising=False)
    cloud.run("slurm.sh", "--sbatch-flag=--cpus-per-task=12", *TRAIN)
    assert (cloud.folder / "srun").read_text() == "--cpus-per-task=12 0.92\n"
    assert (cloud.folder / "node.variables").read_text().startswith("hf_made_up\0")


def test_slurm_has_a_dry_run(cloud):
    printed = cloud.run("slurm.sh", "--dry-run", "--gpus=4", "--sbatch-flag", "--comment=a b", *TRAIN).stdout
    assert {"sbatch", "--ntasks-per-node=4", "--gres=gpu:4", "--comment=a b"} <= set(shlex.split(printed))
    assert not (cloud.folder / "node.arguments").exists()

"""The jobs that Prefect's own Docker and Kubernetes workers build. Nothing runs them."""

import json
import os
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path

import pytest
from docker.types import HostConfig
from prefect.blocks.system import Secret
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.deployments import run_deployment
from prefect.utilities.asyncutils import run_coro_as_sync
from prefect_docker.worker import DockerWorker
from prefect_kubernetes.worker import KubernetesWorker

from dynamictrf.deployments.deploy import ensure_pool
from dynamictrf.settings.operations import GPU_POOL_VARIABLE

pytestmark = pytest.mark.usefixtures("prefect")
KEY = "sk-a-key-that-must-stay-out"
WORKERS = {"docker": DockerWorker, "kubernetes": KubernetesWorker}


def on(study, kind, **pools):
    name = f"{kind}-{uuid.uuid4().hex[:6]}"
    source = str(study.file.parent) if kind == "docker" else "acme-claim"
    mounts = {f'"{study.file.parent}"': source}
    usual = {"cpu": f"{kind}-cpu", "gpu": f"{kind}-gpu", "cpu_type": kind, "gpu_type": kind}
    return study.set(
        name=name,
        pools=usual | {"image": "acme/trf:cpu", "mounts": mounts} | pools,
        model={"base_url": "http://models.invalid/v1"},
    )


def job(study, flow):
    run = run_deployment(f"{flow}/{study.experiment.name}", timeout=0)

    async def build():
        async with get_client() as client:
            assert not (await client.read_deployment(run.deployment_id)).pull_steps
            pool = await client.read_work_pool(run.work_pool_name)
            return await WORKERS[pool.type].job_configuration.resolve_for_flow_run(
                run, client=client, work_pool=pool, worker_name="test"
            )

    built = run_coro_as_sync(build())
    assert KEY not in built.model_dump_json() + json.dumps(run.parameters)
    return built


def pod(study, flow):
    spec = job(study, flow).job_manifest["spec"]["template"]["spec"]
    return spec, spec["containers"][0]


def test_the_kubernetes_training_job_has_our_image_and_a_gpu_and_no_key(study, cli, monkeypatch):
    monkeypatch.setenv("ACME_KEY", KEY)
    on(study, "kubernetes", gpu_image="acme/trf:gpu", secret="acme-keys")
    for _ in range(2):
        assert (
            ran := cli("deploy", study.set(model={"api_key_env": "ACME_KEY"}).file)
        ).status == 0, ran.err
    spec, train = pod(study, "train")
    assert (train["image"], train["resources"]["limits"]) == ("acme/trf:gpu", {"nvidia.com/gpu": 1})
    assert spec.get("securityContext", {}).get("runAsUser") == os.getuid()
    (volume,) = spec["volumes"]
    assert volume["persistentVolumeClaim"] == {"claimName": "acme-claim"}
    assert train["volumeMounts"] == [{"name": volume["name"], "mountPath": str(study.file.parent)}]
    _, rebuild = pod(study, "rebuild")
    assert (rebuild["image"], rebuild["resources"]["limits"]) == ("acme/trf:cpu", {})
    assert rebuild["envFrom"] == [{"secretRef": {"name": "acme-keys"}}]
    assert {"name": "DO_NOT_TRACK", "value": "1"} in rebuild["env"]
    needs_its_gpu = {"name": GPU_POOL_VARIABLE, "value": "1"}
    assert needs_its_gpu in train["env"] and needs_its_gpu not in rebuild["env"]


def test_the_docker_training_job_has_our_image_and_gpus_and_no_key(study, cli):
    Secret(value=KEY).save("acme-container", overwrite=True)
    on(study, "docker", gpus=2).set(model={"api_key_block": "acme-container"})
    assert (ran := cli("deploy", study.file)).status == 0, ran.err
    train, folder = job(study, "train"), study.file.parent
    assert (train.image, train.volumes) == ("acme/trf:cpu", [f"{folder}:{folder}"])
    user = f"{os.getuid()}:{os.getgid()}"
    assert train.container_create_kwargs.pop("user", "root") == user
    (request,) = HostConfig("1.44", **train.container_create_kwargs)["DeviceRequests"]
    assert (request["Count"], request["Capabilities"]) == (2, [["gpu"]])
    assert job(study, "evaluate").container_create_kwargs == {"user": user}


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_neither_image_runs_as_root(target):
    stages = (Path(__file__).parents[2] / "Dockerfile").read_text().split("\nFROM ")
    (stage,) = [stage for stage in stages if stage.startswith(f"base AS {target}")]
    user = ["root", *re.findall(r"(?m)^USER (\w+)", stage)][-1]
    assert user not in ("root", "0")


def test_a_pool_keeps_its_own_image_volume_and_secret(study, cli):
    name = "their-own"
    on(study, "kubernetes", cpu=name, gpu=name, image=None, mounts={})
    study.set(model={"api_key_env": "ACME_KEY"})
    template = KubernetesWorker.get_default_base_job_template()
    template["variables"]["properties"]["image"]["default"] = "their/image"
    spec = template["job_configuration"]["job_manifest"]["spec"]["template"]["spec"]
    spec["volumes"] = [{"name": "data", "nfs": {"server": "files.invalid", "path": "/"}}]
    own = {
        "volumeMounts": [{"name": "data", "mountPath": str(study.file.parent)}],
        "envFrom": [{"secretRef": {"name": "theirs"}}],
    }
    spec["containers"][0] |= own
    spec["securityContext"] = {"runAsUser": 4321}
    with get_client(sync_client=True) as client:
        client.create_work_pool(
            WorkPoolCreate(name=name, type="kubernetes", base_job_template=template)
        )
    assert (ran := cli("deploy", study.file)).status == 0, ran.err
    spec, train = pod(study, "train")
    assert spec["securityContext"] == {"runAsUser": 4321}
    assert {key: train[key] for key in own} == own
    assert (train["image"], train["resources"]["limits"]) == ("their/image", {"nvidia.com/gpu": 1})


def refusal(cli, study):
    ran = cli("deploy", study.file)
    assert ran.status == 2, ran.out
    with get_client(sync_client=True) as client:
        assert study.experiment.name not in [d.name for d in client.read_deployments()]
    return ran.err


@pytest.mark.parametrize("kind", WORKERS)
def test_every_path_that_containers_could_not_reach_is_named(study, cli, kind):
    folder = study.file.parent
    (folder / "mine.py").write_text('TEXTS = {"pairs": str}')
    assert cli("export", study.file, "questions", folder / "q.jsonl").status == 0
    study.set(plugins=["mine.py"], evaluation={"questions": {"file": "q.jsonl"}})
    error = refusal(cli, on(study, kind, mounts={f'"{folder}/sto"': "claim"}))
    for line in ("store", "store"), ("plugins", "mine.py"), ("questions.file", "q.jsonl"):
        assert f"{line[0]} = {folder / line[1]}\n" in error


def test_a_graph_that_a_row_names_outside_the_mounts_is_named(study, cli, tmp_path_factory):
    (graph := tmp_path_factory.mktemp("elsewhere") / "food.tsv").write_text("otter\teats\ttrout\n")
    row = {"question": "What does the otter eat?", "answer": "trout", "graph": str(graph)}
    (study.file.parent / "q.jsonl").write_text(json.dumps(row))
    study.set(evaluation={"questions": {"file": "q.jsonl"}})
    assert f"a graph of q.jsonl = {graph}" in refusal(cli, on(study, "docker"))


@pytest.mark.parametrize(
    ("kind", "tables", "message"),
    [
        ("docker", {"pools": {"image": None}}, "Prefect's image, which lacks dynamictrf"),
        ("docker", {"model": {"api_key_env": "ACME_KEY"}}, "would not have the key"),
        ("kubernetes", {"model": {"api_key_env": "ACME_KEY"}}, "has ACME_KEY in pools.secret"),
        ("kubernetes", {"model": {"base_url": "http://127.0.0.1:1/v1"}}, "the container itself"),
        ("process", {}, "no pool runs containers"),
    ],
)
def test_a_job_that_could_not_work_is_refused(study, cli, kind, tables, message):
    assert message in refusal(cli, on(study, kind).set(**tables))


def test_the_advice_to_name_a_container_type_can_be_followed(study, cli):
    assert "no pool runs containers" in refusal(cli, on(study, "process"))
    ran = cli("deploy", study.set(pools={"cpu_type": "docker", "gpu_type": "docker"}).file)
    assert ran.status == 0, ran.err


def test_a_pool_that_another_makes_at_the_same_moment_is_used():
    name = f"raced-{uuid.uuid4().hex[:6]}"
    with ThreadPoolExecutor(4) as threads:
        making = [threads.submit(copy_context().run, ensure_pool, name) for _ in range(4)]
    pools = [each.result() for each in making]
    assert {(pool.id, pool.type) for pool in pools} == {(pools[0].id, "process")}

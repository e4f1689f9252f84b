"""What a job on a Docker or Kubernetes pool needs: the image, a GPU, the key and the files."""

import os
from copy import deepcopy
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from prefect.client.schemas.objects import WorkPool
from prefect.settings import get_current_settings
from prefect.utilities.annotations import NotSet
from prefect.utilities.templating import apply_values

from dynamictrf.errors import UserError
from dynamictrf.settings import Experiment
from dynamictrf.stages.files import experiment_paths

Json = dict[str, Any]

_GPU = "nvidia.com/gpu"
_MOST_MOUNTS, _MOST_NAMED = 8, 12
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def with_our_variables(pool: WorkPool) -> Json:
    """Return the pool's job template, with variables for a GPU, a Secret, volumes and a user.

    Prefect's Kubernetes template has none. They are empty for other deployments, and the pool's
    own settings stay.
    """
    template = deepcopy(pool.base_job_template)
    if pool.type != "kubernetes":
        return template
    pod, container = _pod(template)

    def variable(name: str, kind: str) -> str:
        about = {"type": kind, "description": "Set by `dynamictrf deploy`."}
        template["variables"]["properties"].setdefault(f"dynamictrf_{name}", about)
        return f"{{{{ dynamictrf_{name} }}}}"

    def append(holder: Json, key: str, name: str) -> None:
        items = holder.setdefault(key, [])
        if isinstance(items, list) and variable(name, "object") not in items:
            items.append(variable(name, "object"))

    resources = container.setdefault("resources", {})
    if isinstance(resources, dict) and isinstance(resources.setdefault("limits", {}), dict):
        resources["limits"].setdefault(_GPU, variable("gpus", "integer"))
    append(container, "envFrom", "secret")
    pod.setdefault("securityContext", variable("user", "object"))
    for number in range(_MOST_MOUNTS):
        append(container, "volumeMounts", f"mount_{number}")
        append(pod, "volumes", f"volume_{number}")
    return template


def job_variables(experiment: Experiment, pool: WorkPool, *, gpu: bool, calls: bool) -> Json:
    """Return one deployment's job variables, or raise if its containers could not do the work.

    `gpu` says that it runs on the GPU pool, and `calls` that it calls the model.
    """
    pools, template = experiment.pools, pool.base_job_template
    known = template.get("variables", {}).get("properties", {})
    if "image" not in known:
        return {}
    image = (gpu and pools.gpu_image) or pools.image
    if not image and not _has_own_image(pool):
        raise UserError(
            f"The {pool.type} pool {pool.name} would run Prefect's image, which lacks dynamictrf.\n"
            "Build one from the Dockerfile, and name it in pools.image."
        )
    variables: Json = {"image": image} if image else {}
    if pool.type not in ("docker", "kubernetes"):
        return variables
    _require_files(experiment, pool)
    if calls and not experiment.model.local and not experiment.cluster:
        _require_the_model(experiment, pool)
        _require_a_key(experiment, pool)
    build = _docker if pool.type == "docker" else _kubernetes
    return variables | build(experiment, pool, pools.gpus * gpu)


def _docker(experiment: Experiment, pool: WorkPool, gpus: int) -> Json:
    variables: Json = {}
    if mounts := experiment.pools.mounts:
        ours = [f"{source}:{folder}" for folder, source in mounts.items()]
        theirs = [v for v in _setting(pool, "volumes") or [] if _target(v) not in mounts]
        variables["volumes"] = [*theirs, *ours]
    mounted = mounts or _own_mounts(pool)
    # As this user, so that the user's own commands can write to what a job makes in the store.
    options: Json = {"user": f"{os.getuid()}:{os.getgid()}"} if mounted else {}
    if gpus:
        options["device_requests"] = [{"Count": gpus, "Capabilities": [["gpu"]]}]
    if options:
        own = _setting(pool, "container_create_kwargs") or {}
        variables["container_create_kwargs"] = options | own
    return variables


def _kubernetes(experiment: Experiment, pool: WorkPool, gpus: int) -> Json:
    pools = experiment.pools
    variables: Json = {"gpus": gpus} if gpus else {}
    if pools.secret:
        variables["secret"] = {"secretRef": {"name": pools.secret}}
    if len(pools.mounts) > _MOST_MOUNTS:
        raise UserError(f"pools.mounts can have at most {_MOST_MOUNTS} folders on Kubernetes.")
    for number, (folder, claim) in enumerate(pools.mounts.items()):
        if "/" in claim:
            raise UserError(
                f"pools.mounts gives {folder} the source {claim}. On Kubernetes, that must be the "
                "name of a PersistentVolumeClaim."
            )
        name = f"dynamictrf-{number}"
        variables[f"mount_{number}"] = {"name": name, "mountPath": folder}
        variables[f"volume_{number}"] = {
            "name": name,
            "persistentVolumeClaim": {"claimName": claim},
        }
    configuration = str(with_our_variables(pool)["job_configuration"])
    if (pools.mounts or _own_mounts(pool)) and "dynamictrf_user " in configuration:
        # As on Docker. The group also makes a new, empty volume writable.
        variables["user"] = {
            "runAsUser": os.getuid(),
            "runAsGroup": os.getgid(),
            "fsGroup": os.getgid(),
            "fsGroupChangePolicy": "OnRootMismatch",
        }
    own = ["gpus"] if _GPU in str(pool.base_job_template) else []
    if any(f"dynamictrf_{name} " not in configuration and name not in own for name in variables):
        raise UserError(
            f"The job template of the pool {pool.name} fills resources, envFrom or volumes from "
            "variables of its own.\nSet those in the pool. Under [pools], set gpus = 0, and leave "
            "out secret and mounts."
        )
    return {f"dynamictrf_{name}": value for name, value in variables.items()}


def _require_files(experiment: Experiment, pool: WorkPool) -> None:
    """Raise unless each of the experiment's paths is in a mounted folder."""
    folders = [*experiment.pools.mounts, *_own_mounts(pool)]
    unmounted = [
        f"  {setting} = {path}"
        for setting, path in experiment_paths(experiment)
        if not any(Path(path).is_relative_to(folder) for folder in folders)
    ]
    if unmounted:
        unmounted = [*unmounted[:_MOST_NAMED], *["  ..."] * (len(unmounted) > _MOST_NAMED)]
        source = "HOST-FOLDER" if pool.type == "docker" else "VOLUME-CLAIM"
        raise UserError(
            f"The containers of the pool {pool.name} could not reach:\n"
            + "\n".join(unmounted)
            + "\n"
            f'Mount their folder at the same path: pools.mounts = {{ "FOLDER" = "{source}" }}. '
            "A store can also be an s3:// URL, and a plug-in a module that is in the image."
        )


def _require_the_model(experiment: Experiment, pool: WorkPool) -> None:
    """Raise if the model is on a loopback address that the container does not share."""
    if urlsplit(experiment.model.base_url or "").hostname not in _LOOPBACK:
        return
    if pool.type == "kubernetes":
        pod, _ = _pod(pool.base_job_template)
        shares_it = pod.get("hostNetwork") or pod.get("initContainers") or pod["containers"][1:]
    elif mode := _setting(pool, "network_mode"):
        shares_it = mode == "host"
    else:  # The worker gives containers its own network where Prefect's server is on loopback.
        server = urlsplit(get_current_settings().api.url or "").hostname
        shares_it = server in _LOOPBACK and not _setting(pool, "networks")
    if not shares_it:
        raise UserError(
            f"In a container of the pool {pool.name}, model.base_url = "
            f"{experiment.model.base_url!r} is the container itself. Give the server's host name."
        )


def _require_a_key(experiment: Experiment, pool: WorkPool) -> None:
    """Raise unless the API key reaches the container, which lacks its worker's environment."""
    model = experiment.model
    service = model.service
    usual = [*service.key_variables, *filter(None, [service.login_variable])] * model.official
    names = [model.api_key_env] if model.api_key_env else usual
    if model.api_key_block or not names or any(n in str(pool.base_job_template) for n in names):
        return
    advice = "Put it in a Prefect Secret block, and name that in model.api_key_block."
    if pool.type == "kubernetes":
        own = _listed(_pod(pool.base_job_template)[1].get("envFrom"), pool)
        if experiment.pools.secret or own:
            return
        advice += f" Or name a Kubernetes Secret that has {names[0]} in pools.secret."
    raise UserError(f"The containers of the pool {pool.name} would not have the key.\n{advice}")


def _has_own_image(pool: WorkPool) -> bool:
    image = _setting(pool, "image")
    if pool.type == "kubernetes":
        image = _filled(_pod(pool.base_job_template)[1].get("image"), pool)
    return bool(image) and "prefecthq/prefect" not in image


def _own_mounts(pool: WorkPool) -> list[str]:
    """List the folders that the pool itself mounts, less those that end with the job."""
    if pool.type == "docker":
        return [_target(volume) for volume in _setting(pool, "volumes") or []]
    pod, container = _pod(pool.base_job_template)
    lasting = {v.get("name") for v in _listed(pod.get("volumes"), pool) if "emptyDir" not in v}
    mounts = _listed(container.get("volumeMounts"), pool)
    return [mount["mountPath"] for mount in mounts if mount.get("name") in lasting]


def _target(volume: str) -> str:
    return volume.split(":")[:2][-1]


def _pod(template: Json) -> tuple[Json, Json]:
    pod = template["job_configuration"]["job_manifest"]["spec"]["template"]["spec"]
    return pod, pod["containers"][0]


def _setting(pool: WorkPool, name: str) -> Any:
    return _filled(pool.base_job_template["job_configuration"].get(name), pool)


def _listed(value: object, pool: WorkPool) -> list[Json]:
    return [item for item in _filled(value, pool) or [] if isinstance(item, dict)]


def _filled(value: Any, pool: WorkPool) -> Any:
    """Fill a part of the pool's template with the pool's own defaults."""
    known = pool.base_job_template["variables"]["properties"]
    defaults = {name: v["default"] for name, v in known.items() if v.get("default") is not None}
    filled = apply_values(value, defaults)
    return None if filled is NotSet else filled

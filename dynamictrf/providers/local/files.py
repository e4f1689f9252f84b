"""A local model's files: finding, downloading and identifying them, without importing torch."""

import hashlib
import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dynamictrf.digest import digest
from dynamictrf.errors import UserError, require_extra
from dynamictrf.providers.local.template import Template
from dynamictrf.settings.model import Model

DEFAULT_MAX_TOKENS = 512
# The architectures whose encoder and projector we can run apart, with the projector's name.
PROJECTORS = {"idefics3": "connector", "smolvlm": "connector", "llava": "multi_modal_projector"}
ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors")
_SETTINGS_FILES = ("*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken")
_WEIGHT_FILES = ("model*.safetensors",)
# Where a processor and a tokenizer look for a chat template, in their order.
_PROCESSOR_TEMPLATES = ("processor_config.json", "chat_template.json", "chat_template.jinja")
_TOKENIZER_TEMPLATES = ("chat_template.jinja", "tokenizer_config.json")


def local_identity(model: Model) -> dict[str, Any]:
    """Return what a local model adds to a cache key. A folder counts by content, so it may move."""
    template = chat_template(model)
    identity = {
        "name": "folder" if Path(model.name).is_dir() else model.name,
        "commit": weights_identity(model.name),
        "adapter": adapter_identity(model.adapter) if model.adapter else None,
        "max_tokens": model.max_tokens or DEFAULT_MAX_TOKENS,
        "image_splitting": model.image_splitting or None,
        "chat": template and template.departure,
    }
    return {name: value for name, value in identity.items() if value is not None}


def check_local(model: Model, needs_pictures: bool) -> None:
    """Raise `UserError` unless the model can answer. Download it if need be."""
    require_extra("torch", "A local model")
    if model.adapter:
        adapter_identity(model.adapter)
    if not sees_pictures(model.name) and needs_pictures:
        raise UserError(text_only_message(model.name))
    if template := chat_template(model):
        for with_picture in {False, needs_pictures}:
            template.form(with_picture)
    model_folder(model.name)


def text_only_message(name: str) -> str:
    return (
        f"{name} reads only text, and was asked to look at a picture.\n"
        'Under [probe], set trfs = ["set", "list", "matrix"], or name a vision-language model.'
    )


def chat_template(model: Model) -> Template | None:
    """Find the model's chat template, in whichever file it is kept."""
    multimodal = sees_pictures(model.name)
    usual = _PROCESSOR_TEMPLATES if multimodal else _TOKENIZER_TEMPLATES
    effort = {"reasoning_effort": model.reasoning_effort} if model.reasoning_effort else {}
    for file in dict.fromkeys([*usual, *_PROCESSOR_TEMPLATES, *_TOKENIZER_TEMPLATES]):
        path = _settings_file(model.name, file)
        if source := path.is_file() and _template_in(path):
            return Template(str(path), source, multimodal, file not in usual, effort | model.extra)
    return None


def _template_in(path: Path) -> str | None:
    if path.suffix == ".jinja":
        return path.read_text("utf-8", "replace")
    kept = _read_json(path).get("chat_template")
    if not kept or isinstance(kept, str):
        return kept or None
    with _well_formed(path, "chat_template"):
        named = kept if isinstance(kept, dict) else {t["name"]: t["template"] for t in kept}
        names = ", ".join(named)
    if "default" not in named:
        raise UserError(
            f"{path} has the chat templates {names}, and no default.\n"
            'Copy the model to a folder, and name one of them "default".'
        )
    return str(named["default"])


def _settings_file(name: str, file: str) -> Path:
    """Return a small file's path. It is fetched now, so that the download changes no cache key."""
    folder = _config_folder(name)
    if not Path(name).is_dir() and not _is_complete(folder):
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        with _downloading(name), suppress(errors.RemoteEntryNotFoundError):
            if try_to_load_from_cache(name, file, revision=folder.name) is None:
                hf_hub_download(name, file, revision=folder.name)
    return folder / file


def tokenizer_file(name: str) -> Path | None:
    """Return the model's tokenizer.json, if it is on this machine and can be loaded here."""
    path = _config_folder(name) / "tokenizer.json"
    return path if path.is_file() and find_spec("tokenizers") else None


def sees_pictures(name: str) -> bool:
    return "vision_config" in _read_json(_config_folder(name) / "config.json")


def architecture(name: str) -> str | None:
    found = _read_json(_config_folder(name) / "config.json").get("model_type")
    return None if found is None else str(found)


def weights_identity(name: str) -> str:
    """Return the commit of a hub model, or a digest of a folder's content."""
    folder = _config_folder(name)
    if not Path(name).is_dir():
        return folder.name
    patterns = (*_SETTINGS_FILES, *_WEIGHT_FILES)
    return _content_digest(path for pattern in patterns for path in folder.glob(pattern))


def adapter_identity(adapter: str) -> str:
    for name in ADAPTER_FILES:
        if not Path(adapter, name).is_file():
            raise UserError(
                f"The adapter {adapter} has no {name}.\n"
                "Name a folder that `dynamictrf gitqa finetune` or peft has finished writing."
            )
    return _content_digest(Path(adapter, name) for name in ADAPTER_FILES)


def model_folder(name: str) -> Path:
    """Return the folder with the whole model, after downloading what the hub's cache lacks."""
    folder = _config_folder(name)
    if not _is_complete(folder) and not Path(name).is_dir():
        from huggingface_hub import snapshot_download

        # The weights come last, so that having them means having the rest.
        for patterns in (_SETTINGS_FILES, _WEIGHT_FILES):
            with _downloading(name):
                snapshot_download(
                    name, revision=folder.name, allow_patterns=list(patterns), ignore_patterns="*/*"
                )
    if not _has_weights(folder):
        raise UserError(
            f"{name} has no complete set of safetensors weights, and pickled ones are not loaded.\n"
            "Save the model to a folder with transformers' save_pretrained, and name that folder."
        )
    return folder


def _config_folder(name: str) -> Path:
    """Return the folder with the model's config.json.

    A cached commit is kept even when the hub has a newer one, which would change every cache key.
    """
    path = Path(name)
    if path.is_dir():
        if (path / "config.json").is_file():
            return path
        if (path / ADAPTER_FILES[0]).is_file():
            raise UserError(f"{name} is an adapter. Give it as `adapter`, beside its base model.")
        raise UserError(f"{name} has no config.json, so it is not a transformers model.")
    if path.is_absolute() or name.startswith((".", "~")) or name.count("/") > 1:
        raise UserError(f"The model folder {name} does not exist.")
    require_extra("torch", "A local model")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    with _downloading(name):
        cached = try_to_load_from_cache(name, "config.json")
        config = cached if isinstance(cached, str) else hf_hub_download(name, "config.json")
    return Path(config).parent


@contextmanager
def _downloading(name: str) -> Iterator[None]:
    """Turn the hub's errors into a `UserError` that says what to do."""
    from huggingface_hub import errors

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        yield
    except errors.GatedRepoError:
        raise UserError(
            f"{name} is gated. Accept its terms on its hub page, then run: hf auth login"
        ) from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise UserError(
            f"{name!r} is neither a folder nor a model on the Hugging Face hub.\n"
            "Check the spelling. For a private model, run: hf auth login"
        ) from None
    except errors.RemoteEntryNotFoundError:
        raise UserError(f"{name} has no config.json, so it is not a transformers model.") from None
    except Exception as error:  # The hub passes on its HTTP client's errors as they are.
        raise UserError(
            f"Cannot download {name}: {first_line(error)}\n"
            "Check the name and the connection, or name a folder that holds the model."
        ) from None


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _is_complete(folder: Path) -> bool:
    return _has_weights(folder) and (folder / "tokenizer_config.json").exists()


def _has_weights(folder: Path) -> bool:
    index = folder / "model.safetensors.index.json"
    with _well_formed(index, "weight_map"):
        shards = _read_json(index).get("weight_map", {}).values() if index.exists() else ()
        return all((folder / shard).exists() for shard in set(shards) or {"model.safetensors"})


@contextmanager
def _well_formed(path: Path, field: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError):
        raise UserError(
            f"{path} is damaged: `{field}` has the wrong form. Copy or download it again."
        ) from None


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is damaged: {error}. Copy or download it again.") from None


def _content_digest(paths: Iterable[Path]) -> str:
    return digest({p.name: _file_digest(p, p.stat().st_size, p.stat().st_mtime_ns) for p in paths})


@cache
def _file_digest(path: Path, _size: int, _modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

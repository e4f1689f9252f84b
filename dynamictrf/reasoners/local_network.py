"""A loaded transformers model, and how a message becomes its input. Fine-tuning shares this."""

import inspect
import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

import torch
import transformers
from PIL import Image, ImageOps
from safetensors import SafetensorError
from safetensors.torch import load, save
from transformers.cache_utils import DynamicCache, DynamicLayer

from dynamictrf.digest import digest_bytes
from dynamictrf.errors import ExpectedError, UserError
from dynamictrf.reasoners.local_files import (
    PROJECTORS,
    first_line,
    model_folder,
    sees_pictures,
    template_variables,
    weights_identity,
)
from dynamictrf.settings.model import Model

_KEPT_IN_MEMORY = 16


class _InterceptedError(Exception):
    """Ends a pass before the projector, which in training has another precision."""


@dataclass(frozen=True, eq=False)
class Seen:
    digest: str
    ids: tuple[int, ...]  # what stands for the picture in a prompt
    features: torch.Tensor  # the encoder's output


def feature_folder(default: Path | None = None) -> Path | None:
    named = os.environ.get("DYNAMICTRF_FEATURES")
    return Path(named).expanduser() if named else default


def open_picture(png: bytes, processor: Any) -> Image.Image:
    """LLaVA keeps only a picture's central square, which would cut nodes off. Pad it first."""
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    if getattr(processor.image_processor, "do_center_crop", False):
        return ImageOps.pad(picture, (max(picture.size), max(picture.size)), color="white")
    return picture


class Vision:
    def __init__(self, module: Any, processor: Any, folder: Path | None, encoder: str) -> None:
        """`encoder` names all that can change a picture's features."""
        self._module, self._processor = module, processor
        self._folder = folder and folder / digest_bytes(encoder.encode())
        self._recent: dict[str, Seen] = {}
        self.token_id: int = module.config.image_token_id
        self.projector_name = PROJECTORS[module.config.model_type]

    def see(self, png: bytes) -> Seen:
        name = digest_bytes(png)
        seen = self._recent.pop(name, None) or self._read(name) or self._encode(name, png)
        self._recent[name] = seen
        if len(self._recent) > _KEPT_IN_MEMORY:
            del self._recent[next(iter(self._recent))]
        return seen

    def project(self, seen: Seen) -> tuple[torch.Tensor, torch.Tensor]:
        """The places among `seen.ids` that the picture fills, and a row for each."""
        device = self._module.device
        places = (torch.tensor(seen.ids, device=device) == self.token_id).nonzero()[:, 0]
        return places, self._projector(seen.features.to(device)).flatten(0, -2)

    @property
    def _projector(self) -> Any:
        """Looked up each time, because peft replaces it."""
        return getattr(self._module.model, self.projector_name)

    @torch.no_grad()
    def _encode(self, name: str, png: bytes) -> Seen:
        inputs = self._processor(
            text=self._processor.image_token,
            images=[open_picture(png, self._processor)],
            add_special_tokens=False,
            return_tensors="pt",
        ).to(self._module.device, self._module.dtype)
        pixels = {key: value for key, value in inputs.items() if key.startswith("pixel_")}
        seen = Seen(name, tuple(inputs["input_ids"][0].tolist()), self._features(pixels))
        self._write(seen)
        return seen

    def _features(self, pixels: dict[str, torch.Tensor]) -> torch.Tensor:
        """Each architecture picks layers and patches its own way: take what its projector gets."""
        given: list[torch.Tensor] = []

        def intercept(_: object, arguments: tuple[torch.Tensor, ...]) -> None:
            given.append(arguments[0])
            raise _InterceptedError

        with self._projector.register_forward_pre_hook(intercept), suppress(_InterceptedError):
            self._module.get_image_features(**pixels)
        return given[0].cpu().contiguous()

    def _read(self, name: str) -> Seen | None:
        if self._folder:
            with suppress(FileNotFoundError, SafetensorError):
                saved = load((self._folder / f"{name}.safetensors").read_bytes())
                return Seen(name, tuple(saved["ids"].tolist()), saved["features"])
        return None

    def _write(self, seen: Seen) -> None:
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)
            partial = self._folder / f"{uuid4().hex}.partial"
            partial.write_bytes(save({"ids": torch.tensor(seen.ids), "features": seen.features}))
            partial.replace(self._folder / f"{seen.digest}.safetensors")


@dataclass(frozen=True)
class Tokens:
    """A prompt's token ids, and the picture whose tokens start at `picture_at`."""

    ids: tuple[int, ...]
    picture: Seen | None = None
    picture_at: int = 0

    @cached_property
    def keys(self) -> tuple[int | str, ...]:
        """Like `ids`, but equal only where the input is: every picture has the same ids."""
        if self.picture is None:
            return self.ids
        return (*self.ids[: self.picture_at], self.picture.digest, *self.ids[self.picture_at + 1 :])


class Network:
    def __init__(self, model: Model, *, features: Path | None = None) -> None:
        """`features` is a folder that keeps the vision encoder's output between runs."""
        self.settings = model
        self.multimodal = sees_pictures(model.name)
        self.device = _device(model.device)
        folder = model_folder(model.name)
        with _loading(model.name):
            self.module, self.processor = _load(folder, self.multimodal, self.device)
        if model.adapter:
            with _loading(f"the adapter {model.adapter} onto {model.name}"):
                self.module = _with_adapter(self.module, model.adapter)
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)
        if hasattr(getattr(self.processor, "image_processor", None), "do_image_splitting"):
            self.processor.image_processor.do_image_splitting = model.image_splitting
        self.vision: Vision | None = None
        if self.module.config.model_type in PROJECTORS:
            encoder = f"{weights_identity(model.name)}-{self.module.dtype}-{model.image_splitting}"
            self.vision = Vision(self.module, self.processor, features, encoder)

    @cached_property
    def plain(self) -> bool:
        """Whether we may mask, position and cache its tokens ourselves, as for a Llama."""
        accepted = inspect.signature(self.module.forward).parameters
        layers = DynamicCache(config=self.module.config).layers
        return (
            (self.vision is not None or not self.multimodal)
            and {"cache", "position_ids", "inputs_embeds", "logits_to_keep"} <= set(accepted)
            and all(type(layer) is DynamicLayer for layer in layers)
        )

    @cached_property
    def context(self) -> int:
        """The most tokens that a prompt and its reply can have."""
        return getattr(self.module.config.get_text_config(), "max_position_embeddings", 1 << 30)

    @cached_property
    def stop_ids(self) -> frozenset[int]:
        ends = self.module.generation_config.eos_token_id
        ends = ends if isinstance(ends, list) else [ends]
        return frozenset(end for end in (*ends, self.tokenizer.eos_token_id) if end is not None)

    def chat(self, text: str, with_picture: bool) -> str:
        """The user's turn, and the start of the assistant's."""
        if not self.processor.chat_template:
            picture = f"{self.processor.image_token}\n" if with_picture else ""
            return f"USER: {picture}{text} ASSISTANT:"
        parts = [{"type": "image"}] * with_picture + [{"type": "text", "text": text}]
        return str(
            self.processor.apply_chat_template(
                [{"role": "user", "content": parts if self.multimodal else text}],
                tokenize=False,
                add_generation_prompt=True,
                **template_variables(self.settings),
            )
        )

    def needs_special_tokens(self, chat: str) -> bool:
        """A language model's template writes its own; a processor's may leave them out."""
        if not self.multimodal:
            return not self.processor.chat_template
        return not (self.tokenizer.bos_token and chat.startswith(self.tokenizer.bos_token))

    def tokenize(self, text: str, png: bytes | None) -> Tokens:
        chat = self.chat(text, png is not None)
        ids = self.tokenizer.encode(chat, add_special_tokens=self.needs_special_tokens(chat))
        if png is None or self.vision is None:
            return Tokens(tuple(ids))
        picture, at = self.vision.see(png), ids.index(self.vision.token_id)
        return Tokens((*ids[:at], *picture.ids, *ids[at + 1 :]), picture, at)

    def embed(self, tokens: Tokens) -> torch.Tensor:
        """One row for each token, with the projected picture in its place."""
        ids = torch.tensor(tokens.ids, device=self.device)
        rows: torch.Tensor = self.module.get_input_embeddings()(ids)
        if tokens.picture is None or self.vision is None:
            return rows
        places, projected = self.vision.project(tokens.picture)
        return rows.index_copy(0, places + tokens.picture_at, projected.to(rows.dtype))


def _device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UserError(
            f'Cannot use device = "{name}": {first_line(error)[:200]}\n'
            'Set it to "auto", "cpu" or a GPU such as "cuda:0".'
        ) from None


def _load(folder: Path, multimodal: bool, device: torch.device) -> tuple[Any, Any]:
    if multimodal:
        weights, processor = transformers.AutoModelForImageTextToText, transformers.AutoProcessor
    else:
        weights, processor = transformers.AutoModelForCausalLM, transformers.AutoTokenizer
    # Half precision is many times slower than float32 on most CPUs.
    dtype = torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        dtype = torch.bfloat16 if native else torch.float16
    module, report = weights.from_pretrained(
        folder, dtype=dtype, use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )
    if report["missing_keys"]:
        raise ValueError(f"Its files lack weights such as {min(report['missing_keys'])}.")
    return module.to(device).eval(), processor.from_pretrained(folder, trust_remote_code=False)


def _with_adapter(module: Any, adapter: str) -> Any:
    """Merge it into the weights, so that it costs nothing at each token."""
    from peft import PeftConfig, PeftModel

    config = PeftConfig.from_pretrained(adapter)
    config.inference_mode = True
    tuned = PeftModel(module, config)
    report = tuned.load_adapter(adapter, "default", torch_device="cpu")
    if strays := [*report.missing_keys, *report.unexpected_keys]:
        raise ValueError(f"It was trained on another model: {strays[0]} has no match.")
    return tuned.merge_and_unload().eval()


@contextmanager
def _loading(what: str) -> Iterator[None]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    warnings.filterwarnings("ignore", module=r"(transformers|peft)\.")
    try:
        yield
    except ExpectedError:
        raise
    except Exception as error:  # A wrong or damaged file can raise nearly anything.
        reason = " ".join(str(error).split())[:400] or type(error).__name__
        raise UserError(f"Cannot load {what}: {reason}") from None

"""A loaded transformers model, and how a message becomes its input. Fine-tuning shares this."""

import inspect
import io
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile
from pathlib import Path
from typing import Any
from uuid import uuid4

import psutil
import torch
import transformers
from PIL import Image, ImageOps
from safetensors import SafetensorError
from safetensors.torch import load, save
from transformers.cache_utils import (
    DummyLayer,
    DynamicCache,
    DynamicLayer,
    DynamicSlidingWindowLayer,
)

from dynamictrf.digest import digest_bytes
from dynamictrf.errors import ExpectedError, UserError
from dynamictrf.providers.local.files import (
    PROJECTORS,
    chat_template,
    first_line,
    model_folder,
    sees_pictures,
    weights_identity,
)
from dynamictrf.providers.local.template import conversation
from dynamictrf.settings.model import Model

_KEPT_IN_MEMORY = 16
# They take no positions, since they read them from the attention mask.
_ALIBI = ("bloom", "mpt")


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


def spare_memory(device: torch.device) -> int:
    """The bytes that a batch may keep. The rest is for the passes themselves."""
    if device.type != "cuda":
        # A small share, because a process that takes too much is killed and cannot halve.
        return psutil.virtual_memory().available // 4
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0] * 2 // 3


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
        seen = self._recent.pop(name, None) or self.encode([png])[name]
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
    def encode(self, pngs: Sequence[bytes]) -> dict[str, Seen]:
        """By digest. Those that the folder lacks share a pass, if they have one tile each."""
        named = {digest_bytes(png): png for png in pngs}
        found = {name: seen for name in named if (seen := self._read(name))}
        inputs = [(name, self._inputs(png)) for name, png in named.items() if name not in found]
        shapes = {each["pixel_values"].shape for _, each in inputs}
        together = len(shapes) == 1 and shapes.pop()[:-3].numel() == 1
        for group in [inputs] if together else [[each] for each in inputs]:
            keys = [key for key in group[0][1] if key.startswith("pixel_")]
            pixels = {key: torch.cat([each[key] for _, each in group]) for key in keys}
            features = self._features(pixels).chunk(len(group))
            for (name, each), own in zip(group, features, strict=True):
                found[name] = Seen(name, tuple(each["input_ids"][0].tolist()), own.clone())
                self._write(found[name])
        return found

    def _inputs(self, png: bytes) -> Any:
        return self._processor(
            text=self._processor.image_token,
            images=[open_picture(png, self._processor)],
            add_special_tokens=False,
            return_tensors="pt",
        ).to(self._module.device, self._module.dtype)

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
        self._template = chat_template(model)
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
        return (
            self.joinable
            and (self.vision is not None or not self.multimodal)
            and {"inputs_embeds", "logits_to_keep"} <= self._accepted
            and all(type(layer) is DynamicLayer for layer in self._cache.layers)
        )

    @cached_property
    def joinable(self) -> bool:
        """Whether all that it keeps of a row is keys and values, so that rows can come and go."""
        # Gemma 4's last layers keep nothing, and read earlier ones' keys and values.
        kinds = set(dropwhile(lambda kind: kind is DummyLayer, map(type, self._cache.layers[::-1])))
        return (
            {"cache", "position_ids", "attention_mask"} <= self._accepted
            and not {"cross_attention_mask", "image_attention_mask"} & self._accepted
            and not self.module.config.is_encoder_decoder
            and kinds <= {DynamicLayer, DynamicSlidingWindowLayer}
        )

    @cached_property
    def ignores_padding(self) -> bool:
        """Whether padding on the left leaves a reply as it is."""
        config = self.module.config
        placed = "position_ids" in self._accepted or config.model_type in _ALIBI
        return (
            "attention_mask" in self._accepted
            and not config.is_encoder_decoder
            and (placed or any(self._cache.is_linear))
        )

    @cached_property
    def token_bytes(self) -> int:
        """About what one token's keys and values take, with one layer's copies during attention."""
        hidden, kept, copied = self.module.get_input_embeddings().weight.shape[1], 0, 0
        for layer in self.module.config.get_text_config(decoder=True).per_layer_config:
            heads = getattr(layer, "num_attention_heads", None) or 1
            size = getattr(layer, "head_dim", None) or hidden // heads
            kept += size * (getattr(layer, "num_key_value_heads", None) or heads)
            copied = max(copied, size * heads)
        return int(2 * (kept + copied) * self.module.dtype.itemsize)

    @cached_property
    def _accepted(self) -> set[str]:
        return set(inspect.signature(self.module.forward).parameters)

    @cached_property
    def _cache(self) -> Any:
        return DynamicCache(config=self.module.config)

    @cached_property
    def pad_id(self) -> int:
        return int(self.tokenizer.pad_token_id or min(self.stop_ids, default=0))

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
        template = self._template
        if template is None:
            picture = f"{self.processor.image_token}\n" if with_picture else ""
            return f"USER: {picture}{text} ASSISTANT:"
        form = template.form(with_picture)
        # A processor would make parts of a string.
        renderer = self.tokenizer if form == "string" else self.processor
        return str(
            renderer.apply_chat_template(
                conversation(form, text, self._picture_mark if with_picture else None),
                chat_template=template.source,
                tokenize=False,
                add_generation_prompt=True,
                **template.variables,
            )
        )

    @cached_property
    def _picture_mark(self) -> str:
        """What a template for parts would have written."""
        ends = [getattr(self.module.config, f"vision_{e}_token_id", None) for e in ("start", "end")]
        start, end = ("" if each is None else self.tokenizer.decode([each]) for each in ends)
        return f"{start}{getattr(self.processor, 'image_token', '')}{end}"

    def needs_special_tokens(self, chat: str) -> bool:
        """A language model's template writes its own; a processor's may leave them out."""
        if not self.multimodal:
            return self._template is None
        return not (self.tokenizer.bos_token and chat.startswith(self.tokenizer.bos_token))

    def tokenize(self, text: str, png: bytes | None) -> Tokens:
        chat = self.chat(text, png is not None)
        ids = self.tokenizer.encode(chat, add_special_tokens=self.needs_special_tokens(chat))
        if png is None or self.vision is None:
            return Tokens(tuple(ids))
        if self.vision.token_id not in ids and self._template:
            raise UserError(
                f"The chat template in {self._template.file} does not mark a picture with "
                f"{self.processor.image_token}.\nCopy the model to a folder, and correct that."
            )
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
    auto = "AutoModelForImageTextToText" if multimodal else "AutoModelForCausalLM"
    # Half precision is many times slower than float32 on most CPUs.
    dtype = torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        dtype = torch.bfloat16 if native else torch.float16
    module, report = getattr(transformers, auto).from_pretrained(
        folder, dtype=dtype, use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )
    if report["missing_keys"]:
        raise ValueError(f"Its files lack weights such as {min(report['missing_keys'])}.")
    processor = processor_class(module.config) if multimodal else transformers.AutoTokenizer
    return module.to(device).eval(), processor.from_pretrained(folder, trust_remote_code=False)


def processor_class(config: Any) -> Any:
    """The architecture's processor less its part for videos, which alone needs torchvision."""
    whole = transformers.PROCESSOR_MAPPING.get(type(config), None)
    parts = whole.get_attributes() if whole else []
    if parts[-1:] != ["video_processor"]:
        return transformers.AutoProcessor
    changes = {"get_attributes": classmethod(lambda _: parts[:-1]), "__module__": whole.__module__}
    return type(whole.__name__, (whole,), changes)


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

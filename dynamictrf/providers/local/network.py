"""A loaded transformers model, and how a message becomes its input. Fine-tuning shares this."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.cache_utils import (
    DummyLayer,
    DynamicCache,
    DynamicLayer,
    DynamicSlidingWindowLayer,
)

from dynamictrf.devices import choose_device
from dynamictrf.errors import ExpectedError, UserError
from dynamictrf.providers.local.files import (
    PROJECTORS,
    architecture,
    chat_template,
    model_folder,
    sees_pictures,
    weights_identity,
)
from dynamictrf.providers.local.template import conversation
from dynamictrf.providers.local.vision import EncodedPicture, Vision
from dynamictrf.settings.model import Model

# They take no positions, since they read them from the attention mask.
_ALIBI = ("bloom", "mpt")


@dataclass(frozen=True)
class Tokens:
    """A prompt's token ids, and the picture whose tokens start at `picture_at`."""

    ids: tuple[int, ...]
    picture: EncodedPicture | None = None
    picture_at: int = 0

    @cached_property
    def keys(self) -> tuple[int | str, ...]:
        """The ids, with the picture's digest among them, since every picture has the same ids."""
        if self.picture is None:
            return self.ids
        return (*self.ids[: self.picture_at], self.picture.digest, *self.ids[self.picture_at + 1 :])


class Network:
    """A model with its tokenizer, its chat template and, if there is one, its adapter."""

    def __init__(self, model: Model, *, features: Path | None = None) -> None:
        """Load the model. The folder `features` keeps the vision encoder's output between runs."""
        self.settings = model
        self.multimodal = sees_pictures(model.name)
        self.device = choose_device(model.device)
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
    def takes_embeddings(self) -> bool:
        """Whether we can embed, mask and position a prompt ourselves, as for a Llama."""
        return (
            self.batches_continuously
            and (self.vision is not None or not self.multimodal)
            and {"inputs_embeds", "logits_to_keep"} <= self._accepted
            and all(type(layer) is DynamicLayer for layer in self._cache.layers)
        )

    @cached_property
    def batches_continuously(self) -> bool:
        """Whether its only state is keys and values, so that rows can join and leave a batch."""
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
        """The memory that one token's keys and values take, with one layer's working copies."""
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
        """Render the user's turn and the start of the assistant's, by the chat template."""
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
        """The text that stands for a picture, for a template that takes only a string."""
        ends = [getattr(self.module.config, f"vision_{e}_token_id", None) for e in ("start", "end")]
        start, end = ("" if each is None else self.tokenizer.decode([each]) for each in ends)
        return f"{start}{getattr(self.processor, 'image_token', '')}{end}"

    def needs_special_tokens(self, chat: str) -> bool:
        """Return whether the tokenizer must add the start token, which the template left out."""
        if not self.multimodal:
            return self._template is None
        return not (self.tokenizer.bos_token and chat.startswith(self.tokenizer.bos_token))

    def tokenize(self, text: str, png: bytes | None) -> Tokens:
        """Tokenize a message, and encode its picture."""
        chat = self.chat(text, png is not None)
        ids = self.tokenizer.encode(chat, add_special_tokens=self.needs_special_tokens(chat))
        if png is None or self.vision is None:
            return Tokens(tuple(ids))
        if self.vision.token_id not in ids and self._template:
            raise UserError(
                f"The chat template in {self._template.file} does not mark a picture with "
                f"{self.processor.image_token}.\nCopy the model to a folder, and correct that."
            )
        picture, at = self.vision.encode_one(png), ids.index(self.vision.token_id)
        return Tokens((*ids[:at], *picture.ids, *ids[at + 1 :]), picture, at)

    def embed(self, tokens: Tokens) -> torch.Tensor:
        """Return an embedding for each token, with the projected picture in its place."""
        ids = torch.tensor(tokens.ids, device=self.device)
        rows: torch.Tensor = self.module.get_input_embeddings()(ids)
        if tokens.picture is None or self.vision is None:
            return rows
        places, projected = self.vision.project(tokens.picture)
        return rows.index_copy(0, places + tokens.picture_at, projected.to(rows.dtype))


def weight_type(folder: Path, device: torch.device) -> torch.dtype:
    """Choose the precision of the weights for this model on this device."""
    if device.type != "cuda":
        return torch.float32  # Half precision is many times slower on most CPUs.
    # Gemma overflows float16, so before Ampere it takes bfloat16 too, emulated and slower.
    overflows = "gemma" in (architecture(str(folder)) or "")
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native or overflows else torch.float16


def _load(folder: Path, multimodal: bool, device: torch.device) -> tuple[Any, Any]:
    """Load a model and its processor or tokenizer, running no code that came with them."""
    auto = "AutoModelForImageTextToText" if multimodal else "AutoModelForCausalLM"
    module, report = getattr(transformers, auto).from_pretrained(
        folder,
        dtype=weight_type(folder, device),
        use_safetensors=True,
        trust_remote_code=False,
        use_kernels=False,  # On a GPU, it would fetch code from the Hub and run it.
        output_loading_info=True,
    )
    if report["missing_keys"]:
        raise ValueError(f"Its files lack weights such as {min(report['missing_keys'])}.")
    processor = processor_class(module.config) if multimodal else transformers.AutoTokenizer
    return module.to(device).eval(), processor.from_pretrained(folder, trust_remote_code=False)


def processor_class(config: Any) -> Any:
    """Return the model's processor class without its video part, which needs torchvision."""
    whole = transformers.PROCESSOR_MAPPING.get(type(config), None)
    parts = whole.get_attributes() if whole else []
    if parts[-1:] != ["video_processor"]:
        return transformers.AutoProcessor
    changes = {"get_attributes": classmethod(lambda _: parts[:-1]), "__module__": whole.__module__}
    return type(whole.__name__, (whole,), changes)


def _with_adapter(module: Any, adapter: str) -> Any:
    """Merge a LoRA adapter into the weights, so that it costs nothing at each token."""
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
    """Silence transformers, and turn any failure to load into a `UserError`."""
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

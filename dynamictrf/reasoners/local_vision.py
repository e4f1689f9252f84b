"""A picture's way into the language model: the frozen encoder, once, and then the projector."""

import io
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import torch
from PIL import Image, ImageOps
from safetensors import SafetensorError
from safetensors.torch import load, save

from dynamictrf.digest import digest_bytes
from dynamictrf.reasoners.local_files import PROJECTORS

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

"""Running a model's vision encoder apart from its language model, and keeping the output."""

import io
import os
from collections.abc import Sequence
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
from dynamictrf.providers.local.files import PROJECTORS

_KEPT_IN_MEMORY = 16


class _InterceptedError(Exception):
    """Ends a pass before the projector, which in training has another precision."""


@dataclass(frozen=True, eq=False)
class EncodedPicture:
    """A picture after the vision encoder, and before the projector."""

    digest: str
    ids: tuple[int, ...]  # what stands for the picture in a prompt
    features: torch.Tensor  # the encoder's output


def feature_folder(default: Path | None = None) -> Path | None:
    """Return the folder in which encoded pictures are kept between runs, if there is one."""
    named = os.environ.get("DYNAMICTRF_FEATURES")
    return Path(named).expanduser() if named else default


def open_picture(png: bytes, processor: Any) -> Image.Image:
    """Decode a PNG. Pad it if the processor keeps only the central square, as LLaVA's does."""
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    if getattr(processor.image_processor, "do_center_crop", False):
        return ImageOps.pad(picture, (max(picture.size), max(picture.size)), color="white")
    return picture


class Vision:
    """The vision encoder and projector of a SmolVLM or LLaVA-1.5 model, with a cache."""

    def __init__(self, module: Any, processor: Any, folder: Path | None, encoder: str) -> None:
        """`encoder` names all that can change a picture's features."""
        self._module, self._processor = module, processor
        self._folder = folder and folder / digest_bytes(encoder.encode())
        self._recent: dict[str, EncodedPicture] = {}
        self.token_id: int = module.config.image_token_id
        self.projector_name = PROJECTORS[module.config.model_type]

    def encode_one(self, png: bytes) -> EncodedPicture:
        """Encode a picture, unless it is one of the most recent."""
        name = digest_bytes(png)
        picture = self._recent.pop(name, None) or self.encode([png])[name]
        self._recent[name] = picture
        if len(self._recent) > _KEPT_IN_MEMORY:
            del self._recent[next(iter(self._recent))]
        return picture

    def project(self, picture: EncodedPicture) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the places among `picture.ids` that the picture fills, and their embeddings."""
        device = self._module.device
        places = (torch.tensor(picture.ids, device=device) == self.token_id).nonzero()[:, 0]
        return places, self._projector(picture.features.to(device)).flatten(0, -2)

    @property
    def _projector(self) -> Any:
        """The projector module. It is looked up each time, because peft replaces it."""
        return getattr(self._module.model, self.projector_name)

    @torch.no_grad()
    def encode(self, pngs: Sequence[bytes]) -> dict[str, EncodedPicture]:
        """Encode pictures, and return them by digest. Those of one tile each share a pass."""
        named = {digest_bytes(png): png for png in pngs}
        found = {name: picture for name in named if (picture := self._read(name))}
        inputs = [(name, self._inputs(png)) for name, png in named.items() if name not in found]
        shapes = {each["pixel_values"].shape for _, each in inputs}
        together = len(shapes) == 1 and shapes.pop()[:-3].numel() == 1
        for group in [inputs] if together else [[each] for each in inputs]:
            keys = [key for key in group[0][1] if key.startswith("pixel_")]
            pixels = {key: torch.cat([each[key] for _, each in group]) for key in keys}
            features = self._features(pixels).chunk(len(group))
            for (name, each), output in zip(group, features, strict=True):
                found[name] = EncodedPicture(
                    name, tuple(each["input_ids"][0].tolist()), output.clone()
                )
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
        """Run the encoder, and return the projector's input, which each architecture picks."""
        given: list[torch.Tensor] = []

        def intercept(_: object, arguments: tuple[torch.Tensor, ...]) -> None:
            given.append(arguments[0])
            raise _InterceptedError

        with self._projector.register_forward_pre_hook(intercept), suppress(_InterceptedError):
            self._module.get_image_features(**pixels)
        return given[0].cpu().contiguous()

    def _read(self, name: str) -> EncodedPicture | None:
        if self._folder:
            with suppress(FileNotFoundError, SafetensorError):
                saved = load((self._folder / f"{name}.safetensors").read_bytes())
                return EncodedPicture(name, tuple(saved["ids"].tolist()), saved["features"])
        return None

    def _write(self, picture: EncodedPicture) -> None:
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)
            partial = self._folder / f"{uuid4().hex}.partial"
            partial.write_bytes(
                save({"ids": torch.tensor(picture.ids), "features": picture.features})
            )
            partial.replace(self._folder / f"{picture.digest}.safetensors")

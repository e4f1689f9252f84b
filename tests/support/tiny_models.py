"""Tiny random models with real architectures, tokenizers and processors. Nothing is downloaded."""

import io

import torch
import transformers as hf
from PIL import Image, ImageDraw
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

SPECIAL = ["<s>", "</s>", "<pad>", "<image>", "<fake_token_around_image>", "<global-img>"]
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {% if m.content is string %}{{ m.content }}{% else %}"
    "{% for part in m.content %}{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}"
    "{% endif %}</s>{% endfor %}assistant:{% if think %}<think>{% endif %}"
)
# Large weights make a reply depend on every token and pixel.
SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4, "initializer_range": 0.3}
VISION = SIZES | {"image_size": 32, "patch_size": 8}


def tiny_model(kind, folder, seed=0):
    """Save a model of one of `KINDS`, and return its folder's name."""
    hf.logging.disable_progress_bar()
    torch.manual_seed(seed)
    module, processor = KINDS[kind](_tokenizer())
    module.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def tiny_png(colour):
    picture, file = Image.new("RGB", (48, 40), "white"), io.BytesIO()
    ImageDraw.Draw(picture).ellipse((4, 4, 40, 36), fill=colour)
    picture.save(file, "PNG")
    return file.getvalue()


def _tokenizer():
    """One token a byte."""
    symbols = [*SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    core = Tokenizer(models.BPE({symbol: at for at, symbol in enumerate(symbols)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens([*SPECIAL, "<end_of_utterance>"])
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=core,
        bos_token="<s>",
        eos_token="</s>",
        pad_token="<pad>",
        chat_template=TEMPLATE,
    )


def _text(tokenizer):
    ids = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 2, "vocab_size": len(tokenizer)}
    return SIZES | ids | {"num_key_value_heads": 2, "max_position_embeddings": 4096}


def _llama(tokenizer):
    return hf.LlamaForCausalLM(hf.LlamaConfig(**_text(tokenizer))), tokenizer


def _mistral(tokenizer):
    """Its sliding window rules out our own masks and caches."""
    return hf.MistralForCausalLM(hf.MistralConfig(**_text(tokenizer), sliding_window=16)), tokenizer


def _smolvlm(tokenizer):
    config = hf.Idefics3Config(
        vision_config=VISION,
        text_config=_text(tokenizer) | {"model_type": "llama"},
        image_token_id=3,
        pad_token_id=2,
        scale_factor=2,
    )
    pictures = hf.Idefics3ImageProcessorPil(
        size={"longest_edge": 64}, max_image_size={"longest_edge": 32}
    )
    processor = hf.Idefics3Processor(pictures, tokenizer, image_seq_len=4, chat_template=TEMPLATE)
    return hf.Idefics3ForConditionalGeneration(config), processor


def _llava(tokenizer, config=hf.LlavaConfig, module=hf.LlavaForConditionalGeneration, **more):
    settings = config(
        vision_config=hf.CLIPVisionConfig(**VISION),
        text_config=hf.LlamaConfig(**_text(tokenizer)),
        image_token_index=3,
        **more,
    )
    processor = hf.LlavaProcessor(
        hf.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=32),
        tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=TEMPLATE,
    )
    return module(settings), processor


def _vipllava(tokenizer):
    """A vision-language architecture that we know nothing about."""
    module = hf.VipLlavaForConditionalGeneration
    return _llava(tokenizer, hf.VipLlavaConfig, module, vision_feature_layers=[-2, -1])


KINDS = {
    "llama": _llama,
    "mistral": _mistral,
    "smolvlm": _smolvlm,
    "llava": _llava,
    "vipllava": _vipllava,
}

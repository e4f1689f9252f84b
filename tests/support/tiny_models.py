"""Tiny random models with real architectures, tokenizers and processors. Nothing is downloaded."""

import io

import torch
import transformers as hf
from PIL import Image, ImageDraw
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from dynamictrf.providers.local.network import processor_class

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
    module, processor = KINDS[kind](byte_tokenizer())
    module.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def tiny_png(colour, size=(48, 40)):
    picture, file = Image.new("RGB", size, "white"), io.BytesIO()
    ImageDraw.Draw(picture).ellipse((4, 4, 40, 36), fill=colour)
    picture.save(file, "PNG")
    return file.getvalue()


def byte_tokenizer(size=0, **more):
    """One token a byte. Words that only a model can write fill it up to `size`."""
    symbols = [*SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    symbols += [f"w{at}" for at in range(len(symbols), size)]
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
        **more,
    )


def text_settings(tokenizer):
    ids = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 2, "vocab_size": len(tokenizer)}
    return SIZES | ids | {"num_key_value_heads": 2, "max_position_embeddings": 4096}


def _llama(tokenizer):
    return hf.LlamaForCausalLM(hf.LlamaConfig(**text_settings(tokenizer))), tokenizer


def _mistral(tokenizer):
    """Its sliding window is shorter than a prompt."""
    return hf.MistralForCausalLM(
        hf.MistralConfig(**text_settings(tokenizer), sliding_window=16)
    ), tokenizer


def _smolvlm(tokenizer):
    config = hf.Idefics3Config(
        vision_config=VISION,
        text_config=text_settings(tokenizer) | {"model_type": "llama"},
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
        text_config=hf.LlamaConfig(**text_settings(tokenizer)),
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


def qwenvl_parts(tokenizer, text, vision, sections, **pictures):
    """A Qwen2.5-VL's config and processor. `sections` divide half a head among three axes."""
    marks = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>", "<|video_pad|>"]
    tokenizer.add_special_tokens({"additional_special_tokens": marks})
    start, image, end, video = tokenizer.convert_tokens_to_ids(marks)
    rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": sections}
    config = hf.Qwen2_5_VLConfig(
        text_config=text_settings(tokenizer) | text | {"rope_parameters": rope},
        vision_config=vision,
        image_token_id=image,
        video_token_id=video,
        vision_start_token_id=start,
        vision_end_token_id=end,
    )
    template = TEMPLATE.replace("<image>", "".join(marks[:3]))
    return config, processor_class(config)(
        hf.Qwen2VLImageProcessorPil(**pictures), tokenizer, chat_template=template
    )


def _qwenvl(tokenizer):
    """Its positions have three axes, and a picture's tokens follow the picture's size."""
    vision = {"depth": 2, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
    vision |= {"out_hidden_size": 32, "initializer_range": 0.3}
    config, processor = qwenvl_parts(tokenizer, {}, vision, [2, 1, 1])
    config.initializer_range = 0.3
    return hf.Qwen2_5_VLForConditionalGeneration(config), processor


def _gemma(tokenizer):
    """Sliding and full layers alternate, and a picture's tokens see one another."""
    marks = {"boi_token": "<boi>", "eoi_token": "<eoi>", "image_token": "<image>"}
    tokenizer = byte_tokenizer(extra_special_tokens=marks)
    layers = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 16}
    config = hf.Gemma3Config(
        text_config=text_settings(tokenizer)
        | layers
        | {"head_dim": 8, "tie_word_embeddings": False},
        vision_config=VISION,
        mm_tokens_per_image=4,
        boi_token_index=tokenizer.boi_token_id,
        eoi_token_index=tokenizer.eoi_token_id,
        image_token_index=3,
        initializer_range=0.3,
        tie_word_embeddings=False,
    )
    module = hf.Gemma3ForConditionalGeneration(config)
    torch.nn.init.normal_(module.model.multi_modal_projector.mm_input_projection_weight)
    pictures = hf.Gemma3ImageProcessorPil(size={"height": 32, "width": 32})
    template = TEMPLATE.replace("<image>", "<boi>")
    return module, hf.Gemma3Processor(pictures, tokenizer, template, image_seq_length=4)


def _gemma4(tokenizer):
    """Its layers differ in the size of a head, and the last ones share earlier ones' cache."""
    layers = {"layer_types": ["sliding_attention", "full_attention"] * 2, "num_hidden_layers": 4}
    config = hf.Gemma4TextConfig(
        **text_settings(tokenizer) | layers,
        head_dim=8,
        global_head_dim=16,
        sliding_window=16,
        num_kv_shared_layers=2,
        vocab_size_per_layer_input=len(tokenizer),
        hidden_size_per_layer_input=8,
        tie_word_embeddings=False,
    )
    return hf.Gemma4ForCausalLM(config), tokenizer


def _lfm2(tokenizer):
    """A hybrid: one layer keeps a convolution's state instead of keys and values."""
    layers = {"layer_types": ["conv", "full_attention"], "tie_word_embeddings": False}
    return hf.Lfm2ForCausalLM(hf.Lfm2Config(**text_settings(tokenizer), **layers)), tokenizer


TEXT_KINDS = ("llama", "mistral", "gemma4", "lfm2")
KINDS = {
    "qwenvl": _qwenvl,
    "gemma": _gemma,
    "gemma4": _gemma4,
    "lfm2": _lfm2,
    "llama": _llama,
    "mistral": _mistral,
    "smolvlm": _smolvlm,
    "llava": _llava,
    "vipllava": _vipllava,
}

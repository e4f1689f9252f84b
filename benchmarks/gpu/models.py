"""Random models, of the published shapes on a GPU and small elsewhere. Nothing is downloaded.

Speed follows a model's shape, and not its weights.
"""

import gc
import time

import torch
import transformers as hf

from tests.support.tiny_models import TEMPLATE, byte_tokenizer, qwenvl_parts, text_settings

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"


def seconds():
    """The wall clock on a GPU, and CPU time elsewhere."""
    if not GPU:
        return time.process_time()
    torch.cuda.synchronize()
    return time.perf_counter()


def release():
    gc.collect()
    torch.cuda.empty_cache()


def qwenvl(folder, mean_reply=None):
    """Qwen2.5-VL-7B. With `mean_reply`, one word in that many ends a reply."""
    tokenizer = byte_tokenizer(152_059 if GPU else 2000)
    if GPU:
        text = _shape(3584, 18944, 28, 28) | {"num_key_value_heads": 4}
        vision = {"depth": 32, "hidden_size": 1280, "intermediate_size": 3420, "num_heads": 16}
    else:
        text = _shape(128, 512, 2, 4) | {"num_key_value_heads": 1, "initializer_range": 0.1}
        vision = {"depth": 2, "hidden_size": 64, "intermediate_size": 128, "num_heads": 2}
    config, processor = qwenvl_parts(
        tokenizer,
        text | {"max_position_embeddings": 32_768},
        vision | {"out_hidden_size": text["hidden_size"]},
        [16, 24, 24] if GPU else [4, 6, 6],
        size={"shortest_edge": 56**2, "longest_edge": (896 if GPU else 224) ** 2},
    )
    ends = list(range(1, len(tokenizer) - 5, mean_reply)) if mean_reply else None
    return _saved(hf.AutoModelForImageTextToText, config, processor, folder, ends)


def llava(folder):
    """LLaVA-1.5-7B."""
    tokenizer, side = byte_tokenizer(32_063 if GPU else 0), 336 if GPU else 56
    text = _shape(4096, 11008, 32, 32) if GPU else _shape(128, 256, 2, 4)
    text["num_key_value_heads"] = text["num_attention_heads"]
    vision = _shape(1024, 4096, 24, 16) if GPU else _shape(64, 128, 2, 2)
    config = hf.LlavaConfig(
        vision_config=hf.CLIPVisionConfig(image_size=side, patch_size=14, **vision),
        text_config=hf.LlamaConfig(**text_settings(tokenizer) | text),
        image_token_index=3,
    )
    processor = hf.LlavaProcessor(
        hf.CLIPImageProcessorPil(size={"shortest_edge": side}, crop_size=side),
        tokenizer,
        patch_size=14,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=TEMPLATE,
    )
    return _saved(hf.AutoModelForImageTextToText, config, processor, folder)


def deberta(folder):
    """DeBERTaV3-base, in float16 as it is published."""
    shape = _shape(768, 3072, 12, 12) if GPU else _shape(32, 64, 1, 2)
    config = hf.DebertaV2Config(
        vocab_size=128_100 if GPU else 300,
        pad_token_id=2,
        pooler_hidden_size=shape["hidden_size"],
        relative_attention=True,
        position_buckets=256 if GPU else 8,
        pos_att_type=["p2c", "c2p"],
        position_biased_input=False,
        share_att_key=True,
        norm_rel_ebd="layer_norm",
        **shape,
    )
    return _saved(hf.AutoModel, config, byte_tokenizer(), folder, dtype=torch.float16)


def _shape(hidden, intermediate, layers, heads):
    sizes = {"hidden_size": hidden, "intermediate_size": intermediate, "initializer_range": 0.02}
    return sizes | {"num_hidden_layers": layers, "num_attention_heads": heads}


def _saved(auto, config, processor, folder, ends=None, dtype=torch.bfloat16):
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    torch.manual_seed(0)
    with torch.device(DEVICE):
        module = auto.from_config(config, dtype=dtype)
    if ends:
        module.generation_config.eos_token_id = ends
    module.save_pretrained(folder)
    processor.save_pretrained(folder)
    del module
    release()
    return str(folder)

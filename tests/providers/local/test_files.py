import asyncio
import shutil
import subprocess
import sys

import pytest
import transformers as hf
from peft import LoraConfig, get_peft_model

from dynamictrf.errors import UserError
from dynamictrf.providers.base import CallError, Message
from dynamictrf.providers.local import LocalReasoner
from dynamictrf.providers.local.files import check_local
from dynamictrf.providers.opening import model_identity
from dynamictrf.settings.model import Model
from tests.support.tiny_models import tiny_model, tiny_png


def local(name, **settings):
    return Model(provider="local", name=str(name), **settings)


def lora(name, folder):
    config = LoraConfig(r=2, target_modules=["q_proj"], init_lora_weights=False)
    get_peft_model(hf.AutoModelForCausalLM.from_pretrained(name), config).save_pretrained(folder)
    return str(folder)


def one_reply(model, message):
    async def ask():
        reasoner = LocalReasoner(model)
        try:
            return (await reasoner.ask(message, 1))[0]
        finally:
            await reasoner.close()

    return asyncio.run(ask())


def test_a_folder_is_known_by_its_content_and_not_by_its_place(tiny, tmp_path):
    moved = shutil.copytree(tiny("llama"), tmp_path / "moved")
    assert model_identity(local(moved)) == model_identity(local(tiny("llama")))
    tiny_model("llama", moved, seed=1)
    assert model_identity(local(moved)) != model_identity(local(tiny("llama")))


def test_an_adapters_content_is_part_of_the_identity(tiny, tmp_path):
    name = tiny("llama")
    model = local(name, adapter=lora(name, tmp_path / "a"))
    first = model_identity(model)
    copy = str(shutil.copytree(tmp_path / "a", tmp_path / "b"))
    assert model_identity(local(name, adapter=copy)) == first != model_identity(local(name))
    lora(name, tmp_path / "a")
    assert model_identity(model) != first


def test_splitting_is_part_of_the_identity_and_the_device_is_not(tiny):
    plain = model_identity(local(tiny("smolvlm")))
    assert model_identity(local(tiny("smolvlm"), device="cpu", concurrency=2)) == plain
    assert model_identity(local(tiny("smolvlm"), image_splitting=True)) != plain


def test_another_models_adapter_is_refused_and_not_ignored(tiny, tmp_path):
    model = local(tiny("smolvlm"), adapter=lora(tiny("llama"), tmp_path))
    with pytest.raises(CallError, match="trained on another model"):
        one_reply(model, Message("Hi"))


def test_checking_names_what_is_wrong(tiny, tmp_path):
    name, adapter = tiny("llama"), lora(tiny("llama"), tmp_path / "adapter")
    pickled = shutil.copytree(name, tmp_path / "pickled")
    (pickled / "model.safetensors").rename(pickled / "pytorch_model.bin")
    damaged = shutil.copytree(name, tmp_path / "damaged")
    (damaged / "config.json").write_text("{")
    for model, pictures, says in [
        (local(name), True, "trfs = "),
        (local(tmp_path / "absent"), False, "absent does not exist"),
        (local(tmp_path), False, "no config.json"),
        (local("not a name"), False, "neither a folder nor a model"),
        (local(adapter), False, "is an adapter"),
        (local(name, adapter=str(tmp_path)), False, "no adapter_config.json"),
        (local(pickled), False, "safetensors"),
        (local(damaged), False, "damaged"),
    ]:
        with pytest.raises(UserError, match=says):
            check_local(model, pictures)


def test_nothing_imports_torch_before_the_first_call(tiny):
    script = (
        "import sys, asyncio\n"
        "from dynamictrf.providers import local\n"
        "from dynamictrf.providers.local import files as local_files\n"
        f"model = local.Model(provider='local', name={tiny('smolvlm')!r})\n"
        "local_files.check_local(model, True), local_files.local_identity(model)\n"
        "asyncio.run(local.LocalReasoner(model).close())\n"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.slow
def test_the_real_smolvlm_sees_the_picture():
    model = local("HuggingFaceTB/SmolVLM-256M-Instruct", temperature=0, max_tokens=8)
    reply = one_reply(model, Message("What colour is the circle?", tiny_png("red")))
    assert "red" in reply.text.lower()
    assert model_identity(model)["commit"][:12] in reply.served_model

import json
import shutil

import pytest

from dynamictrf.errors import UserError
from dynamictrf.providers.local.files import check_local, local_identity
from dynamictrf.providers.local.network import Network
from dynamictrf.settings.model import Model
from tests.support.tiny_models import TEMPLATE

PARTS = (
    "{% for p in messages[0].content %}{{ '<image>' if p.type == 'image' else p.text }}"
    "{% endfor %}</s>"
)
PRINTED = "{{ messages[0].content }}</s>"
ADDED = "{{ messages[0]['content'] + eos_token }}"
TAGGED = PARTS + "{%- generation %}{% if not strftime_now('%Y') %}?{% endif %}{% endgeneration %}"


@pytest.fixture
def kept(tiny, tmp_path):
    def model(kind, file, template):
        folder = shutil.copytree(tiny(kind), tmp_path / "model")
        (folder / "chat_template.jinja").unlink()
        if file and file.endswith(".json"):
            before = json.loads((folder / file).read_text()) if (folder / file).exists() else {}
            template = json.dumps(before | {"chat_template": template})
        if file:
            (folder / file).write_text(template)
        return Model(provider="local", name=str(folder))

    return model


@pytest.mark.parametrize(
    ("file", "template", "chat", "asked_afresh"),
    [
        ("chat_template.jinja", PARTS, "<image>Q</s>", False),
        ("chat_template.jinja", TAGGED, "<image>Q</s>", False),
        ("chat_template.json", PARTS, "<image>Q</s>", False),
        ("processor_config.json", PARTS, "<image>Q</s>", False),
        (None, None, "USER: <image>\nQ ASSISTANT:", False),
        ("tokenizer_config.json", PARTS, "<image>Q</s>", True),
        ("tokenizer_config.json", [{"name": "default", "template": PARTS}], "<image>Q</s>", True),
        ("tokenizer_config.json", PRINTED, "<image>\nQ</s>", True),
        ("chat_template.jinja", PRINTED, "<image>\nQ</s>", True),
        ("chat_template.json", ADDED, "<image>\nQ</s>", True),
    ],
)
def test_a_vision_models_template_is_used_and_only_changed_prompts_change_the_key(
    kept, file, template, chat, asked_afresh
):
    model = kept("llava", file, template)
    network = Network(model)
    assert network.chat("Q", with_picture=True) == chat
    assert network.chat("Q", with_picture=False) == chat.replace("<image>\n", "").replace(
        "<image>", ""
    )
    assert set(local_identity(model)) - {"name", "commit", "max_tokens"} == (
        {"chat"} if asked_afresh else set()
    )


@pytest.mark.parametrize(
    ("file", "template", "asked_afresh"),
    [
        ("tokenizer_config.json", ADDED, False),
        ("chat_template.jinja", PARTS, True),
        ("chat_template.json", PRINTED, True),
    ],
)
def test_so_is_a_text_models(kept, file, template, asked_afresh):
    model = kept("llama", file, template)
    assert Network(model).chat("Q", with_picture=False) == "Q</s>"
    assert ("chat" in local_identity(model)) == asked_afresh


def test_a_string_template_gets_qwens_marks_around_the_picture(kept):
    chat = Network(kept("qwenvl", "tokenizer_config.json", ADDED)).chat("Q", with_picture=True)
    assert chat == "<|vision_start|><|image_pad|><|vision_end|>\nQ</s>"


@pytest.mark.parametrize(
    ("template", "says"),
    [
        ("Hello", "leaves out the question"),
        (PARTS.replace("'<image>'", "''"), "leaves out the picture"),
        ("{{ raise_exception('Give a system prompt') }}", "Give a system prompt"),
        ("{% for", "TemplateSyntaxError"),
        ([{"name": "rag", "template": TEMPLATE}], "rag, and no default"),
        ([{"template": TEMPLATE}], "`chat_template` has the wrong form"),
        (7, "`chat_template` has the wrong form"),
    ],
)
def test_a_template_that_cannot_serve_is_refused_by_name(kept, template, says):
    with pytest.raises(UserError, match=rf"tokenizer_config\.json.*{says}"):
        check_local(kept("llava", "tokenizer_config.json", template), needs_pictures=True)

import asyncio
import json

import pytest
from pydantic import ValidationError

from dynamictrf.providers.base import Fault, Message
from dynamictrf.providers.opening import model_identity, open_batch_service
from dynamictrf.settings.model import Model
from tests.support.provider import Answer, Http
from tests.support.provider_wire import Call, anthropic_reply

SCHEMA = {
    "type": "object",
    "properties": {"working": {"type": "string"}, "answer": {"type": "boolean"}},
    "required": ["working", "answer"],
    "additionalProperties": False,
}
ASKED = {"schema": json.dumps(SCHEMA), "structured": True}


@pytest.mark.parametrize("stream", [True, False])
def test_a_live_call_sends_the_schema_with_its_fields_in_order(api, stream):
    api.server.responder = lambda call: '{"working": "", "answer": true}'
    reply = api.ask(stream=stream, reasoning_effort="low", **ASKED)
    (call,) = api.server.calls
    assert call.schema == SCHEMA
    assert list(call.schema["properties"]) == ["working", "answer"]
    assert "low" in json.dumps(call.body).lower().replace("allow", "")
    assert json.loads(reply.text)["answer"] is True


def test_vertex_sends_the_schema(vertex):
    vertex.ask(**ASKED)
    assert vertex.server.calls[0].schema == SCHEMA


def test_a_message_with_no_schema_asks_for_none(api):
    api.ask(structured=True)
    assert api.server.calls[0].schema is None


def test_a_batch_line_holds_the_schema(api):
    async def line():
        service = open_batch_service(Model(**api.server.settings(api.kind, structured=True)))
        await service.close()
        return json.loads(service.lines(["a"], Message("Why?", schema=ASKED["schema"]))[0])

    body = asyncio.run(line())[{"openai": "body", "gemini": "request"}.get(api.kind, "params")]
    assert Call(0, api.kind, "m", body, {}).schema == SCHEMA


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (400, "Invalid parameter: 'response_format' of type 'json_schema' is not supported"),
        (400, "This response_format type is unavailable now"),
        (400, "'claude-3-haiku' does not support output format."),
        (400, "JSON mode is not enabled for models/gemma-3-27b-it"),
        (404, "No endpoints found that support structured outputs."),
        (500, "Failed to initialize samplers: failed to parse grammar"),
    ],
)
def test_a_server_that_refuses_schemas_stops_the_run_and_names_the_setting(api, status, said):
    error = api.answering(Http(status, {"error": {"message": said}})).failure(**ASKED)
    assert error.fault is Fault.SETUP
    assert "model.structured = false" in str(error)
    assert len(api.server.calls) == 1


def test_output_that_claude_could_not_fit_to_the_schema_is_paid_once_and_is_no_answer(anthropic):
    body = anthropic_reply(Answer('{"answer": tr', 5, input_tokens=9))
    body["stop_reason"] = "schema_enforcement_failed"
    reply = anthropic.answering(Http(200, body)).ask(**ASKED)
    assert (reply.text, reply.finish, reply.output_tokens) == ("", "refused", 5)


def test_the_setting_alone_moves_no_cache_key():
    plain = Model(provider="openai", name="m")
    assert model_identity(plain.model_copy(update={"structured": True})) == model_identity(plain)


def test_a_second_output_format_is_refused():
    with pytest.raises(ValidationError, match="structured = true"):
        Model(provider="openai", name="m", structured=True, extra={"response_format": {}})

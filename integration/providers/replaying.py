"""An app with no tracing code, which makes each recorded request through its provider's own client.

Arguments: the recordings and the server's URL. Its output is a line for each exception that a call raised.
"""

import functools
import json
import sys
from urllib.parse import unquote

import anthropic
import botocore.config
import botocore.session
import openai
from google import genai

recordings, url = sys.argv[1:]
openai_client = openai.OpenAI(base_url=url, api_key="test", max_retries=0)
anthropic_client = anthropic.Anthropic(base_url=url, api_key="test", max_retries=0, timeout=60)
bedrock = botocore.session.Session().create_client(
    "bedrock-runtime",
    "us-east-1",
    endpoint_url=url,
    aws_access_key_id="test",
    aws_secret_access_key="test",
    config=botocore.config.Config(retries={"total_max_attempts": 1}),
)
recorded = {}
bedrock.meta.events.register("before-call", lambda params, **_: params.update(recorded))


def call_openai(exchange):
    body, path = exchange["request"], exchange["path"]
    for route, method, required in (
        ("/chat/completions", "chat.completions.create", {"messages": []}),
        ("/responses", "responses.create", {}),
        ("/embeddings", "embeddings.create", {"input": "", "encoding_format": "float"}),
    ):
        if path.endswith(route):
            client = openai_client.with_options(base_url=url + path.removesuffix(route))
            streaming = {"stream": True} if exchange["stream"] else {}
            create = functools.reduce(getattr, method.split("."), client)
            return create(model=body["model"], **required, **streaming, extra_body=body)
    return openai_client.post(path, body=body, cast_to=object)  # Older clients have no `compact`.


def call_anthropic(exchange):
    body = exchange["request"]
    create = anthropic_client.beta.messages.create
    return create(model=body["model"], max_tokens=1, messages=[], stream=exchange["stream"], extra_body=body)


@functools.cache
def gemini(prefix):
    version = prefix.strip("/")
    return genai.Client(api_key="test", http_options={"base_url": url, "api_version": version})


def call_gemini(exchange):
    prefix, _, model = exchange["path"].rpartition(":")[0].rpartition("/models/")
    models = gemini(prefix).models
    generate = models.generate_content_stream if exchange["stream"] else models.generate_content
    return generate(model=model, contents="Hi", config={"http_options": {"extra_body": exchange["request"]}})


def call_bedrock(exchange):
    model = unquote(exchange["path"].split("/")[2])
    # Older clients do not know every field of the recordings, so the body goes in as it was recorded.
    recorded["body"] = json.dumps(exchange["request"]).encode()
    if exchange["stream"]:
        return bedrock.converse_stream(modelId=model)["stream"]
    return bedrock.converse(modelId=model)


CLIENTS = {"openai": call_openai, "anthropic": call_anthropic, "gemini": call_gemini, "bedrock": call_bedrock}

with open(recordings, encoding="utf-8") as lines:
    for exchange in map(json.loads, lines):
        try:
            answer = CLIENTS[exchange["api"].partition(".")[0]](exchange)
            for _ in answer if exchange["stream"] else ():
                pass
        except Exception as error:
            print(exchange["id"], type(error).__name__)

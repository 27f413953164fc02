"""Reranking, as Cohere, Voyage, Jina, DashScope, Bedrock and local servers offer it."""

import msgspec
from msgspec import Raw

from turntrace.model.calls import Request, first_given
from turntrace.model.messages import Message, Prompt, Text
from turntrace.wire.decoding import ABSENT, CamelShape, Count, Decoder, Number, Shape, read_value
from turntrace.wire.requests import CommonBody
from turntrace.wire.tasks.results import Result, ResultReader


class _Configuration(CamelShape):
    """The nesting in which Bedrock's own Rerank names its model."""

    bedrock_reranking_configuration: "_Configuration | None" = None
    model_configuration: "_Configuration | None" = None
    model_arn: str | None = None

    def model(self) -> str | None:
        inner = self.bedrock_reranking_configuration or self.model_configuration
        return inner.model() if inner else self.model_arn


class Body(CommonBody):
    query: Raw = ABSENT
    documents: Raw = ABSENT
    top_n: Count = None
    input: "Body | None" = None  # DashScope
    queries: Raw = ABSENT  # Bedrock, as are the next two.
    sources: Raw = ABSENT
    configuration: _Configuration | None = msgspec.field(default=None, name="rerankingConfiguration")


def read_request(path: str, body: Body) -> Request | None:
    given = body.input or body
    query, documents = given.query or given.queries, given.documents or given.sources
    if not (query and documents):
        return None
    model = body.model or (body.configuration or _Configuration()).model()
    prompt = Prompt(history=[query, documents], read_entry=_read_documents)
    return Request(model=model, operation="rerank", prompt=prompt)


def _read_documents(raw: bytes) -> list[Message]:
    value = read_value(raw)
    documents = value if isinstance(value, list) else [value]
    texts = (each if isinstance(each, str) else msgspec.json.encode(each).decode() for each in documents)
    return [Message("user", [*map(Text, texts)])]


class _Rank(Shape):
    index: Count = None
    relevance_score: Number = None
    relevanceScore: Number = None
    score: Number = None


class _Ranking(Result):
    results: list[_Rank] | None = None
    data: list[_Rank] | None = None  # Voyage, Pinecone
    output: "_Ranking | None" = None  # DashScope


class Reader(ResultReader[_Ranking]):
    decode = Decoder(_Ranking)
    has_output_tokens = False

    def read_result(self, result: _Ranking) -> bool:
        ranks = first_given((result.output or result).results, result.data)
        if self.content and ranks:
            self.parts.append(Text(msgspec.json.encode(ranks).decode()))
        return ranks is not None

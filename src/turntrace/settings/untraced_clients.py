"""Model clients that send over gRPC, which no tap reads."""

from typing import NamedTuple


class UntracedClient(NamedTuple):
    distribution: str
    modules: tuple[str, ...]
    remedy: str

    def problem(self) -> str:
        return f"its model calls over gRPC are not traced; {self.remedy}"


_USE_GENAI = "use google-genai, or"

UNTRACED_CLIENTS = (
    UntracedClient(
        "google-cloud-aiplatform",
        ("vertexai", "google.cloud.aiplatform"),
        f'{_USE_GENAI} vertexai.init(api_transport="rest")',
    ),
    UntracedClient(
        "google-generativeai", ("google.generativeai",), f'{_USE_GENAI} configure(transport="rest")'
    ),
    UntracedClient("xai-sdk", ("xai_sdk",), "use the openai client with xAI's base URL"),
    UntracedClient("tritonclient", ("tritonclient.grpc",), "use the server's OpenAI-compatible HTTP API"),
    UntracedClient(
        "yandex-cloud-ml-sdk", ("yandex_cloud_ml_sdk",), "use the openai client with its base URL"
    ),
)

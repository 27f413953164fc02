PRICES_A_CALL = """
import sys, turntrace
with turntrace.capture() as captured:
    turntrace.record_usage("gpt-4o", provider="openai", input_tokens=1_000_000, output_tokens=0)
unwanted = {"httpx", "httpx2", "genai_prices", "pydantic"}
print(captured.spans[0].attributes["gen_ai.usage.cost"], unwanted & {*sys.modules})
"""


def test_looking_up_a_price_imports_no_http_client_behind_the_app_s_back(launch):
    assert launch(PRICES_A_CALL, how="untraced").stdout == "2.5 set()\n"

"""The words that apps and the scripted model share. The marks show whether content was exported."""

PROMPT_MARK = "quokka"
ANSWER_MARK = "axolotl"
RESULT_MARK = "narwhal"
INPUT_TOKENS = 1234

OPENAI_MODEL = "gpt-4o-mini"
ANTHROPIC_MODEL = "claude-haiku-4-5"
INSTRUCTIONS = "You answer questions about orders, briefly."
PROMPT = f"Where is the {PROMPT_MARK} poster that I ordered last week?"


def lookup(order: str) -> str:
    """Find an order.

    Args:
        order: The order's number.
    """
    return f"Order {order} left the {RESULT_MARK} depot on Monday."

"""OpenAI's formats, and the dialects of the servers that copy them."""

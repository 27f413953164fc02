"""Anthropic's Messages format, as Anthropic, Bedrock and Vertex serve it."""

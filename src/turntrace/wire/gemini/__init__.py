"""The formats of the Gemini API and Vertex AI."""

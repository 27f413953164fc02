"""The kind of output that a request asks for, in the GenAI conventions' words."""


def output_type(form: str | None, modalities: list[str] | None = None) -> str | None:
    """`form` is a format's name or a MIME type, such as `json_schema` or `text/plain`."""
    if modalities:
        wanted = {each.lower() for each in modalities}
        if "audio" in wanted or "image" in wanted:
            return "speech" if "audio" in wanted else "image"
    if not form:
        return None
    return "json" if "json" in form else "text" if form.startswith("text") else None

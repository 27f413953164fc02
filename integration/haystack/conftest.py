from importlib.metadata import files

# Haystack 3 gained its hooks over several releases, and this one came last.
if not any(str(path).startswith("haystack/hooks/structured_output") for path in files("haystack-ai")):
    collect_ignore = ["test_haystack_3.py"]

from importlib.metadata import version

if version("haystack-ai").startswith("2."):
    collect_ignore = ["test_haystack_3.py"]

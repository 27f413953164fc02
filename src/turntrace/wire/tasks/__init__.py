"""The calls that hold no conversation: one input, one result. Many providers share each format."""

"""The caller's side: opening and ending records, and knowing which one is current."""

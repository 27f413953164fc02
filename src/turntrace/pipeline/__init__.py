"""The worker's side: parse, place, price, mask and hand over each finished record."""

"""The viewer: one page, served or saved. Python works out every figure, and `static/` only draws them."""

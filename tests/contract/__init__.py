"""What every agent adapter must do. See README.md for how to join."""

"""What sets up, drives and checks the measured processes."""

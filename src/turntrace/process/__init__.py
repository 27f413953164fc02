"""The rest of the process: its pools, children, other tracers and ways of ending."""

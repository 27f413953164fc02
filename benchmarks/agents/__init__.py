"""One file for each agent SDK. The benchmark finds them by listing this folder."""

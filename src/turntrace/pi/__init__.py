"""The Pi family. One reducer reads the events of Tau, of Pi's RPC client, and of `pi` and `omp`."""

"""What every other part stands on: checks, buffers, matrices, threads, locks, seeds, files and the terminal."""

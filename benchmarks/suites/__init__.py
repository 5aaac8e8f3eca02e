"""One module per subject, each with `run(bench)`."""

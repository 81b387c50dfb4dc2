"""Times Assay beside other runtimes. Run `python -m bench --help` from the repository's root."""

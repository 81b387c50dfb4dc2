"""`python -m assay` is the `assay` command."""

from assay._program import main

main()

# Libraries that a bare machine can do without.

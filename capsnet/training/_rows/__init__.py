"""Which rows train, validate and test a run, and how they are found again later."""

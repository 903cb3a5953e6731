"""Commands that reproduce the results in the manual."""

"""Settings: their declarations, their files and the checks on their values."""

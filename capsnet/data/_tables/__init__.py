"""From the cells of a table to features and targets. docs/tables.md states every rule."""

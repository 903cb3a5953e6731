"""How a run comes about: afresh, from other weights, resumed or loaded."""

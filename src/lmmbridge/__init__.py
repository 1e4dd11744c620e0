"""Mixed models and GEE."""

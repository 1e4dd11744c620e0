"""What follows from a fit, written once for every engine."""

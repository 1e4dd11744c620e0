"""The fast algebra."""

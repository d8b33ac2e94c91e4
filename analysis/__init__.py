"""Commands and functions that analyze finished runs."""

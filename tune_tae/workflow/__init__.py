"""The stages of a search, from options to the saved model."""

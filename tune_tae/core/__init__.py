"""Types, options, errors and storage that every layer shares. No torch."""

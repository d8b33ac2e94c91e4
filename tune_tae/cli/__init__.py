"""Argument parsing, exit codes and the progress bar."""

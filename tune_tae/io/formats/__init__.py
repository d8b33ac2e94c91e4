"""Parsers of the file formats. They produce cells and decide nothing about the layout."""

"""Built-in data sets: a simulated cohort and the GEO series GSE62944."""

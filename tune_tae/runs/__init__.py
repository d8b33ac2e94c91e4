"""The run directory: what a search stores, and how its trials rank. No Ray and no torch."""

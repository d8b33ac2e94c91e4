"""Scoring a saved model on an independent cohort."""

"""Training one configuration, and judging it on the validation rows as it goes."""

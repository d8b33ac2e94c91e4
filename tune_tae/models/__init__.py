"""The models: a module each with its network and objective, and their specifications."""

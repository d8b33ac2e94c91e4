"""Imported by each local worker at its start, before it is assigned a trial."""

import gc
import importlib

# Imports create only long-lived objects, which the garbage collector would scan repeatedly.
gc.disable()
for module_name in ("executors.ray.trainable", "executors.worker"):
    importlib.import_module(f"tune_tae.tuning.{module_name}")
gc.freeze()
gc.enable()

"""Migration of ``run.json`` from earlier format versions, in memory."""

from typing import Any


def migrate_manifest(content: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a ``run.json`` in the current format version."""
    return _migrate_version_1(content) if content["format_version"] == 1 else content


def _migrate_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has one holdout split and at most one target, of classes."""
    migrated: dict[str, Any] = content | {"format_version": 2}
    if "options" in content:
        migrated["options"] = content["options"] | {"folds": 1}
    if not (decisions := content.get("preprocessing")):
        return migrated  # Nothing was decided yet.
    label = decisions.get("label")
    target = {
        "kind": "class",
        "name": label,
        "columns": [label],
        "classes": decisions.get("classes"),
    }
    migrated["preprocessing"] = decisions | {"targets": [target] if label else [], "folds": 1}
    migrated["created_format_version"] = 1
    # It gave a TCGA patient's labels to normal samples too.
    migrated.get("options", {})["patient_labels"] = "all"
    if decisions.get("samples", {}).get("test"):
        # chosen and pca; with a label, all_features and majority; with a batch too, batch_only.
        row_count = 2 + (2 + bool(decisions.get("batch")) if label else 0)
        migrated["table_row_counts"] = {"test_results.csv": row_count}
    return migrated

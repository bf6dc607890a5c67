"""The surrogate simulator of `Follow-v0`: free flight and drawn boxes, with no pictures and no scenery."""

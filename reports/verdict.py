"""A run's outcome in a word and a sentence, for the terminal and the report alike."""

from collections.abc import Mapping
from typing import Any


def verdict(metrics: Mapping[str, Any]) -> tuple[str, str]:
    checks, status = metrics["checks"], metrics["status"]
    failed = [result["name"] for result in checks if not result["passed"]]
    if status == "collision":
        return "FAIL", _sentence(metrics["cause"]) or "The drone collided."
    if status != "completed":
        how = {"interrupted": "The run was interrupted.", "failed": "The run broke off."}.get(status, "")
        return "INCOMPLETE", f"{how} {_sentence(metrics['cause'])}".strip()
    if failed:
        idle = " Standing still would have kept its place, too." * metrics["standing_still_passes"]
        return "FAIL", f"{len(failed)} of {len(checks)} checks failed: {', '.join(failed)}.{idle}"
    if metrics["standing_still_passes"]:
        return "FAIL", (
            "Standing still would have passed too, so this flight shows nothing. "
            "Give the target further to go, or check how well the drone keeps its place."
        )
    if not checks:  # only in format 1
        return "PASS", "The run completed, but the scenario has no checks: this says nothing about how well it went."
    return "PASS", "The one check holds." if len(checks) == 1 else f"All {len(checks)} checks hold."


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:].rstrip(".") + "." if text else ""

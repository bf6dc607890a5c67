"""A run's outcome in a word and a sentence, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from typing import Any


def verdict(metrics: Mapping[str, Any]) -> tuple[str, str]:
    word, reason = _outcome(metrics)
    if word == "INCOMPLETE":
        return word, reason
    if overruled_s := metrics.get("overruled_s"):
        reason += " " + overruled(f"for {overruled_s:.2f} s")
    return word, f"{reason} {left_out(metrics.get('boxes_reported', True), metrics.get('unjudged', []))}".rstrip()


def overruled(extent: str) -> str:
    return f"Collision prevention overruled the controller {extent}, so this result is not the controller's alone."


def left_out(boxes: bool, unjudged: Sequence[str]) -> str:
    """What a user's own stack gave no way to score."""
    if boxes and not unjudged:
        return ""
    why = "An outside stack tells no estimate" if boxes else "The stack reported no boxes, so box scores are absent"
    return f"{why}. Not judged: {', '.join(unjudged)}." if unjudged else f"{why}."


def _outcome(metrics: Mapping[str, Any]) -> tuple[str, str]:
    checks, status = metrics["checks"], metrics["status"]
    failed = [result["name"] for result in checks if not result["passed"]]
    if status == "collision":
        return "FAIL", _sentence(metrics["cause"]) or "The drone collided."
    if status != "completed":
        how = {"interrupted": "The run was interrupted.", "failed": "The run broke off."}.get(status, "")
        return "INCOMPLETE", f"{how} {_sentence(metrics['cause'])}".strip()
    if failed:
        idle = " Standing still would have kept its place, too." * metrics["standing_still_passes"]
        unshown = "tracking.acquired_s" in failed and not metrics.get("boxes_reported", True)
        why = " A search passes only if its boxes show what it found." * unshown
        return "FAIL", f"{len(failed)} of {len(checks)} checks failed: {', '.join(failed)}.{idle}{why}"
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

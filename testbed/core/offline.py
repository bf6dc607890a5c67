"""Turns off the reports that libraries would send to their makers. Processes that this one starts inherit that."""

import os
import sys
import warnings

OPT_OUTS = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "RAY_USAGE_STATS_ENABLED": "0"}


def turn_telemetry_off() -> None:
    """Each library reads its variable once, as it is imported. A value that the user has set stays."""
    if (runtime := sys.modules.get("onnxruntime")) and not os.environ.get("ORT_DISABLE_TELEMETRY"):
        runtime.disable_telemetry_events()
        warnings.warn(
            "onnxruntime was imported before testbed, so it is too late to stop all of its reports to Microsoft. "
            "Import testbed first, or set ORT_DISABLE_TELEMETRY=1.",
            stacklevel=3,
        )
    os.environ.update({name: value for name, value in OPT_OUTS.items() if not os.environ.get(name)})

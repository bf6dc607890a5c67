"""A network with nothing in it but loopback, for a Ray that the testbed starts."""

import os
import subprocess
import sys

from testbed.autopilot.px4_parent import bring_up_loopback
from testbed.autopilot.px4_process import OWN_NETWORK
from testbed.core.errors import CouldNotFinishError

INSIDE = "TESTBED_OWN_NETWORK"


def enter_own_network() -> None:
    """Start this command again with loopback only. Ray runs any code that is sent to its ports, and opens many."""
    if not os.environ.get(INSIDE):
        try:
            subprocess.run([*OWN_NETWORK, "true"], check=True, capture_output=True, text=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise CouldNotFinishError(
                f"Ray cannot be given a network of its own here ({str(getattr(error, 'stderr', error)).strip()}). "
                "Leave out --ray to use the same cores, or start Ray yourself and give its address."
            ) from error
        os.execvpe(OWN_NETWORK[0], [*OWN_NETWORK, sys.executable, *sys.orig_argv[1:]], os.environ | {INSIDE: "1"})
    bring_up_loopback()

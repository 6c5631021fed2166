"""What an idle router sends and receives over TLS, with default flags, by its interface's own count: all from Ethernet up."""

import re

from figures import say, show
from harness import Lab
from router import Routers
from timing import SCALE

DAY_S = 86400
BYTES_A_DAY_MAX = 2e6
# By then the symbols have gone, and the interval has grown to 2 minutes. The window holds a whole number of those.
SETTLED_S, WINDOW_S = 300, 120 * max(round(5 * SCALE), 1)
SCRIPT = f"""
start_services
AGENT_FLAGS='--ca /etc/perfmote/ca.pem --token-file /etc/perfmote/token --label model=router --label firmware=4.2'
start_agent
for seconds in {SETTLED_S} {WINDOW_S}; do
    sleep $seconds
    echo @bytes $(cat /sys/class/net/eth0/statistics/[rt]x_bytes)
done
stop_agent
"""


def traffic(lab: Lab) -> None:
    boot = Routers(lab).boot(SCRIPT, timeout_s=SETTLED_S + WINDOW_S + 300, icount=True, cpus=1)
    before, after = (tuple(map(int, counts)) for counts in re.findall(r"@bytes (\d+) (\d+)", boot.output))
    received, sent = ((last - first) * DAY_S / WINDOW_S for first, last in zip(before, after, strict=True))
    assert not boot.health()["samples_dropped"]
    say(f"Emulated, in real time: {WINDOW_S} s of an idle router, as a day.")
    show("An idle box's traffic (MB a day)", f"{(sent + received) / 1e6:.2f}", f"{sent / 1e6:.2f} sent, {received / 1e6:.2f} received", "2",
         sent + received <= BYTES_A_DAY_MAX)

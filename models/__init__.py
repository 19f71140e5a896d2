"""From video to scores and incidents. Knows nothing of the service."""

import os

# Both libraries report usage to their makers unless these are set before they are imported.
# Child processes inherit them.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

"""mindpace: a self-hosted voice assistant that speaks the OpenAI Realtime protocol."""

import os

# Both libraries report usage unless told otherwise, and read these once, on import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

"""The `grpo` recipe: content, prosody and measured latency as rewards."""

"""Rewards for a spoken reply's content, prosody and latency. docs/rewards.md describes them.

A function named `..._reward` gives 0 to 1, or None where it has no verdict. Audio is mono at 16 kHz.
"""

"""Reinforcement learning on the formulation brain: what every recipe with rollouts shares."""

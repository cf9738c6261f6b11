"""The `rlhf` recipe, after Step-Audio-R1.5."""

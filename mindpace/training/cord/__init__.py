"""The `cord` recipe: a model learns to answer speech as it answers the same words typed."""

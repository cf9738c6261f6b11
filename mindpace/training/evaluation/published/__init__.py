"""Public test sets, read from their files as published and scored by their own rules. See docs/eval-sets.md."""

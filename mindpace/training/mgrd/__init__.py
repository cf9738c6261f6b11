"""The `mgrd` recipe: Modality-Grounded Reasoning Distillation."""

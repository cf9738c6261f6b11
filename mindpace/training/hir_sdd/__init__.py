"""`mindpace train hir-sdd`: teaches a model to tell fake voices, with reasons that a person can check by ear."""

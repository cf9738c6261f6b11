"""`mindpace train align`: teaches the adapter to tell the language model what a transcript cannot."""

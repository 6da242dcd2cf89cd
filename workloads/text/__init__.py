"""Examples, words, rationales and batches of tokens."""

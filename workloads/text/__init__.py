"""Examples, their tags, words, rationales and batches of tokens."""

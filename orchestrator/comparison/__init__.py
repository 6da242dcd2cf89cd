"""Is a difference between two settings real? Nothing here loads PyTorch, so it is quick."""

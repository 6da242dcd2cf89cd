"""GPUs, precision, and moving tensors to a device."""

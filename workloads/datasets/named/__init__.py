"""The data sets that can be asked for by name, one file each."""

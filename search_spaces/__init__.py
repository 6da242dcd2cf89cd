"""The sweeps that ship with xstance, one YAML file each."""

"""What people contribute: highlights that become oracles, and ratings of explanations."""

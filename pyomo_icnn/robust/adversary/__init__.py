"""The exact adversary: the worst scenario for a decision, and so its score."""

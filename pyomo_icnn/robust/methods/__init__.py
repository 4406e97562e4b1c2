"""The methods that choose a decision, and the parts that they share."""

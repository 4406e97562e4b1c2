"""Neur2RO: a network of the recourse value guides scenario generation."""

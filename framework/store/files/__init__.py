"""The file store: what jobs start with, and what they leave."""

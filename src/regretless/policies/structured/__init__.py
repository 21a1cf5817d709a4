"""Rules that work with any model class."""

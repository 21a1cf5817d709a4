"""Bringing what earlier releases stored up to date. It all works on plain data."""

"""Policies that assume nothing about how rewards are generated."""

"""Policies for independent arms."""

"""Evaluation on logs."""

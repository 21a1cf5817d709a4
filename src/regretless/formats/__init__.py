"""Readers and writers of tables, logs and saved agents."""

"""Where decisions and events are kept: in memory, or in an SQLite file."""

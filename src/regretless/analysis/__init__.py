"""Numbers that say how hard a problem is."""

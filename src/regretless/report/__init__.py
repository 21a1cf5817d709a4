"""Tables, plots and pages, made from plain arrays."""

"""What every layer needs: settings, limits, array checks and safe file writes."""

"""From scores to incidents: thresholds, and the tracker of incidents."""

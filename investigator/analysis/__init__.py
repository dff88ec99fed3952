"""From an alert to a report: gather, detect, reason, probe and conclude."""

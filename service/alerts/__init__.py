"""Recording alerts, verdicts on them, and the cameras' health that raises offline alerts."""

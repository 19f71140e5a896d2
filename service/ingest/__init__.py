"""The ingest role: reads cameras into clips, and keeps their recent video for alerts."""

"""The inference role: runs cameras' pipelines on clips, and sends scores and alert events."""

"""Videos of alerts: collecting, joining and exporting them, and deleting what is old."""

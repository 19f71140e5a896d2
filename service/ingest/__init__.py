"""The ingest role: cameras in, clips out."""

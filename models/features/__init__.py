"""What detectors share: motion and backbone embeddings."""

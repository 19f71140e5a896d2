"""The one owner of the cameras: their settings, identity, deployments and certificates."""

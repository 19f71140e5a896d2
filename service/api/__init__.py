"""The API role: REST, websockets and health."""

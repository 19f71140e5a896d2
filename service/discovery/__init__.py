"""Finding ONVIF devices, and asking them for their cameras."""

# The config of the compose services; see docs/configuration.md. Restart them after a change.
cameras:
  demo:
    url: "demo:"
  # front-door:
  #   url: rtsp://192.168.1.20:554/stream2
  #   username: admin
  #   password: ${FRONT_DOOR_PASSWORD}

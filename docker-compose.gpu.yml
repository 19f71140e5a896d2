# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build
# Needs the NVIDIA driver and the NVIDIA Container Toolkit on the host.
services:
  # For `hwaccel: cuda`. The CPU image is enough: FFmpeg's decoder comes with the driver.
  ingest:
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu, compute, video]
  inference:
    build:
      args:
        DEVICE: gpu
    environment:
      # With `auto`, a GPU that the container cannot see would mean a silent fall back to the CPU.
      ODDFRAME_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

# docker compose -f docker-compose.yml -f docker/cuda.yml up
x-gpu: &gpu
  resources:
    reservations:
      devices:
        - driver: nvidia
          count: 1
          capabilities: [gpu]

services:
  undula:
    build:
      args:
        EXTRAS: cuda
    image: undula-cuda
    environment:
      UNDULA_DEVICE: cuda
    deploy: *gpu

  train:
    deploy: *gpu

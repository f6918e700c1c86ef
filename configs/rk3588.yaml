# A starting point for an RK3588 board. It has not been run on one. See docs/guides/board.md.
mqtt:
  host: 127.0.0.1

# From `edged models convert`. Its models run on the NPU, and on the CPU if that fails.
model_dir: converted

detector:
  # If the CPU's model fails too, rules with `on_motion` fire on whatever moves.
  fallback: [motion]

stages:
  # One for each core of the NPU.
  detect: {replicas: 3}

x-camera: &camera
  username: admin
  password: ${CAMERA_PASSWORD}
  fps: 5
  # Shared memory is reserved by this size, and a larger stream is scaled to it.
  max_size: 1280x720

cameras:
  drive:
    <<: *camera
    # Far objects need the main stream, and that is worth the video decoder.
    source: rtsp://192.0.2.21/stream1
    decoder: rkmpp
    rules:
      - {name: gate, type: line, points: [[0.5, 0.1], [0.5, 0.9]], labels: [person, car]}

  porch:
    <<: *camera
    # The small stream is cheap in software, and the large one is never decoded.
    source: rtsp://192.0.2.22/stream2
    clip_source: rtsp://192.0.2.22/stream1
    rules:
      - name: doorstep
        type: loiter
        seconds: 20s
        on_motion: true
        labels: [person]
        points: [[0.1, 0.5], [0.6, 0.5], [0.6, 1.0], [0.1, 1.0]]

  shed:
    <<: *camera
    source: rtsp://192.0.2.23/stream2
    # Seldom does anything move here: decode keyframes only, until something does.
    sleep: true
    rules:
      - {name: visitor, type: object, labels: [person], cooldown: 2m}

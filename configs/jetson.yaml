# A starting point for a Jetson Orin. It has not been run on one. See docs/guides/board.md.
# The models need no key: they run on TensorRT, or else on CUDA, or else on the CPU.
mqtt:
  host: broker.example
  username: edged
  password: ${MQTT_PASSWORD}
  tls:
    ca: /etc/edged/ca.pem

detector:
  labels: [person, bicycle, car, motorcycle, bus, truck]

cameras:
  street:
    source: rtsp://admin:${CAMERA_PASSWORD}@192.0.2.31/stream1
    decoder: jetson
    fps: 10
    priority: 2
    rules:
      - name: traffic
        type: line
        points: [[0.5, 0.2], [0.5, 1.0]]

  counter:
    # A USB camera.
    source: /dev/video0
    fps: 5
    max_size: 1280x720
    rules:
      - name: queue
        type: occupancy
        points: [[0.2, 0.3], [0.9, 0.3], [0.9, 1.0], [0.2, 1.0]]
        labels: [person]
        limit: 4
        seconds: 30s

# "We need 14 A100s for three days, anywhere."
reservations:
  deadline:
    users: [alice]
    total_gpus: a100:14
    cores_per_gpu: 2
    duration: 3d

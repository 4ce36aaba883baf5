# "Twelve GPUs under one switch, for one job, as soon as you can."
reservations:
  training:
    users: [alice]
    total_gpus: a100:12
    cores_per_gpu: 4
    one_job: true
    together: switch
    start: earliest
    duration: 2d

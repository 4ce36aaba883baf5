# "Two GPUs of at least 40 GB with a link between them."
gpu_memory: {a100: 80G}
reservations:
  serving:
    users: [llmgw]
    gpus: 2
    gpu_memory: 40G
    linked_gpus: true
    cores: 8

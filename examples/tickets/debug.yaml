# "Keep one GPU free for anyone's short tests."
reservations:
  debug:
    everyone: true
    gpus: v100:1
    cores: 4

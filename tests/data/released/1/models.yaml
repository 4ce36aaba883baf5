models:
  quoted:
    description: A quoted server
    sockets: 2
    cores_per_socket: 32
    threads_per_core: 2
    memory: 1000G
    gpus: h200:4

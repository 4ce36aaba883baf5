cluster: next
slurm: 26.05.5
timezone: Europe/Berlin
nodes:
  gpu[01-16]:
    sockets: 2
    cores_per_socket: 64
    memory: 2000G
    gpus: h200:8
    features: [ib]
  viz[1-2]: {sockets: 2, cores_per_socket: 24, threads_per_core: 2, memory: 384G, gpus: "l40s:4", gpus_per_socket: [1, 3]}
partitions:
  gpu: {nodes: "gpu[01-16]", memory_per_cpu: 8G}
  viz: {nodes: "viz[1-2]"}

# Reservations to plan. `scarve plan requests.yaml` prints their commands, and changes nothing itself.
# `scarve export` writes the reservations that a cluster already has in this form.

# objective: [stranded-gpus, nodes]   # what to minimise, in this order

reservations:
  example:                    # the reservation's name
    users: [root]             # who may use it; or accounts, groups, qos, or everyone: true
    cores: 4                  # on each node; or whole_node: true
    # gpus: h200:4            # on each node; a bare 4 is any one type
    # memory: 800G            # on each node; a budget that plans respect and Slurm does not enforce
    # affinity: local         # each GPU has its cores on its own socket; or one-socket, any, prefer-local
    # There are also gpu_types, gpu_memory, linked_gpus, shards and licenses. For GPUs over any nodes,
    # write total_gpus and cores_per_gpu in place of gpus and cores.

    # Where. With none of these: one node, anywhere.
    # nodes: gpu[49-52]       # alone, this is every listed node
    # node_count: 1           # with nodes, this many of them
    # partition: gpu
    # features: [ib]
    # exclude: gpu50
    # together: any           # or switch, block
    # apart_from: [other]     # share no node with that request or reservation

    # When. With none of these: from now on, for good.
    # start: now+2days        # or earliest, or 2027-01-04T08:00
    # duration: 36h           # or end: 2027-01-05T20:00
    # recur: weekly           # or hourly, daily, weekday, weekend
    # There are also days, until and skip for a series, and not_before and end_by for an earliest start.

    # flags: [magnetic]       # the owner's jobs use it without --reservation
    # optional: true          # leave it out if it does not fit
    # priority: 1             # among optional requests, higher first

# maintenance:
#   bios: {nodes: ALL, duration: 3h, at_most: 4}

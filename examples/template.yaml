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
    # gpu_memory: 40G         # any type with that much; or gpu_types: [a100, h200]
    # linked_gpus: true       # joined by Links= in gres.conf
    # shards: 16              # on each node, in place of gpus
    # licenses: {matlab: 6}

    # Or GPUs over any nodes, in place of cores, gpus and memory.
    # total_gpus: a100:12     # with cores_per_gpu, and perhaps memory_per_gpu, max_nodes and one_job

    # Where. With none of these: one node, anywhere.
    # nodes: gpu[49-52]       # alone, this is every listed node
    # node_count: 1           # with nodes, this many of them
    # partition: gpu
    # features: [ib]
    # exclude: gpu50
    # together: switch        # or block
    # apart_from: [other]     # share no node with that request or reservation

    # When. With none of these: from now on, for good.
    # start: now+2days        # or earliest, or 2027-01-04T08:00
    # duration: 36h           # or end: 2027-01-05T20:00
    # recur: weekly           # or hourly, daily, weekday, weekend
    # days: [tue, thu]        # in place of recur; both take until: and skip: with dates
    # end_by: 2027-01-22      # with not_before, the bounds of an earliest start

    # flags: [magnetic]       # the owner's jobs use it without --reservation
    # optional: true          # leave it out if it does not fit
    # priority: 1             # among optional requests, higher first

# maintenance:
#   bios: {nodes: ALL, duration: 3h, at_most: 4}

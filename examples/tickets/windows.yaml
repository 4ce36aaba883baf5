# "Any three days in the next two weeks", and "two days, by the 13th".
reservations:
  benchmark:
    users: [bob]
    whole_node: true
    gpus: a100:8
    nodes: g[1-4]
    not_before: 2027-01-11
    end_by: 2027-01-22
    duration: 3d
  paper:
    users: [carol]
    whole_node: true
    gpus: a100:8
    nodes: g[1-4]
    not_before: 2027-01-11
    end_by: 2027-01-13
    duration: 2d

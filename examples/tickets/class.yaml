# "Sixteen students, Tuesdays and Thursdays from 10 to 12, all term but the break."
reservations:
  class:
    accounts: [ml]
    shards: 16
    cores: 16
    start: 2027-01-12 10:00
    duration: 2h
    days: [tue, thu]
    until: 2027-04-29
    skip: [2027-03-16, 2027-03-18]

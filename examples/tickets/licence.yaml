# "Six MATLAB licences for the workshop."
reservations:
  workshop:
    accounts: [physics]
    licenses: {matlab: 6}
    start: 2027-01-20 09:00
    duration: 8h

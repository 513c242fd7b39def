# Accelerates hard, corners briskly, follows closely, and cruises faster where the map has no limit.
name: aggressive
tailgating: 0.15
terms:
  speed: 1.0
  acceleration: 0.01
  offset: 0.6

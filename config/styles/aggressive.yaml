# Accelerates hard, corners briskly, and cruises faster where the map has no limit.
name: aggressive
terms:
  speed: 1.0
  acceleration: 0.05
  jerk: 0.02
  offset: 0.8

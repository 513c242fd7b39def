# Accelerates hard, corners briskly, follows closely, and cruises faster where the map has no limit.
name: aggressive
caution: 0.15
terms:
  speed: 3.0
  offset: 1.2

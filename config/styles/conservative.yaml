# Stays under the limit and leaves a longer gap.
name: conservative
terms:
  speed: 1.0
  haste: 1.0
  headway: 1.2
  acceleration: 0.5
  jerk: 0.1
  offset: 0.8

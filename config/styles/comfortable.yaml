# Changes speed and direction gently.
name: comfortable
terms:
  speed: 1.0
  overspeed: 1.5
  headway: 0.3
  acceleration: 0.9
  jerk: 1.5
  cornering: 0.2
  offset: 0.8

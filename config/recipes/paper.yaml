# The papers' model size and settings, for nuPlan's data and a node of GPUs. docs/nuplan.md lists the departures.
imitate:  # Diffusion Planner's: 500 passes over a million logged samples
  architecture: {backbone: diffusion_planner}
  labels: log
  label_every: 16
  first_round_states: 1000000
  states_per_round: 0
  rounds: 100
  updates_per_round: 2441
  batch_size: 2048
  optimiser: adamw
  learning_rate: 0.0005
  weight_decay: 0.01
  ego_weight: 1
  ema_decay: 0.999
  perturbation_rate: 0.5
  validate_every: 10
  bfloat16: true
  shards: 8

rft:  # PlannerRFT's: 40 million steps
  selection: lt90
  iterations: 9766
  environments: 128
  steps: 32
  reactive_share: 0
  validate_every: 500
  lateral_range: 2.5
  longitudinal_range: 0.25
  least_guided_speed: 0
  group_every: 1
  grpo_updates: 6
  shaping_weight: 0
  progress_weight: 0
  advantage_floor: 0.05
  cloning_weight: 0.4
  bfloat16: true
  shards: 8

grpo:  # M-Diffusion Planner's: 300,000 groups. It gives no other setting.
  iterations: 293
  bfloat16: true
  shards: 8

"""PlannerRFT: closed-loop fine-tuning with guided exploration, PPO and GRPO."""

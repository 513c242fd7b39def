mdiff_planner:
  _target_: nuplan_mdiff_planner.planner.MDiffPlanner
  _convert_: all

  strategy: base        # base, aggressive, conservative, comfortable, or a head that you trained
  intensity: 1.0        # 0 is the base head, 1 the full strategy
  speed: null           # [m/s] drive at this, and never above it or the limit
  headway: null         # [s] to keep behind the vehicle ahead
  prompt: null          # plain language; overrides those of the four above that it asks for
  prompt_file: null     # the same from a text file, or a YAML list of {time, prompt}
  checkpoint: null      # a path; null means the bundled weights
  safety_check: true    # false drives one unchecked sample
  device: cpu           # or cuda
  seed: 0
  sampler: dpm_solver   # or ddim
  sampling_steps: null  # network calls for each plan; null means the backbone's own
  name: null            # the label in results; null gives one that tells different settings apart

  llm:                  # prompts stay on this machine unless a model is named; the key comes from OPENAI_API_KEY
    model: null
    base_url: null      # any OpenAI-compatible endpoint; null means OPENAI_BASE_URL, or else OpenAI's
    timeout: null       # [s]

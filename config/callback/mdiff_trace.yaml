mdiff_trace:  # keeps what `mdiff explain` shows, as a page and as JSON, for each scenario of a devkit run
  _target_: nuplan_mdiff_planner.devkit.tracing.TraceCallback
  folder: ${output_dir}/mdiff_traces

#!/usr/bin/env bash
set -euo pipefail

# The evaluation server mounts its maps here, and the devkit wants them in a folder that it can write to.
mounted=/mnt/data/nuplan-v1.1/maps
if [[ -d $mounted ]]; then
    cp --recursive "$mounted/." "$NUPLAN_DATA_ROOT/maps"
fi

# The simulator calls from outside the container, so the default is every interface.
read -ra settings <<< "$MDIFF_SETTINGS"
exec python -m nuplan_mdiff_planner.devkit.submission --host "${MDIFF_HOST:-::}" "${settings[@]}"

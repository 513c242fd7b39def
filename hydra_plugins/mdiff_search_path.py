"""Makes `planner=mdiff_planner` resolve without a `hydra.searchpath` flag. Hydra imports this on every start."""

from hydra.core.config_search_path import ConfigSearchPath
from hydra.plugins.search_path_plugin import SearchPathPlugin


class MDiffSearchPathPlugin(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        search_path.append(provider="nuplan-mdiff-planner", path="pkg://nuplan_mdiff_planner.config")

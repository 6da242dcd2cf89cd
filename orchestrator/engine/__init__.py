"""The only code that imports Ray.

Ray reads its network settings when it is imported, so `connect` comes first, and the modules
that import Ray are loaded only inside it.
"""

from orchestrator.engine.cluster import Cluster, connect

__all__ = ["Cluster", "connect"]

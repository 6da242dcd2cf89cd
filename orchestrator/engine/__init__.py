"""The only code that imports Ray.

Ray reads its network settings when it is imported, so `cluster.connect` comes first, and the
modules that import Ray are loaded only inside it.
"""

"""SceneSeg as a model that runs on any backend.

`model` puts the `blocks` together, at the precision of a `precision_plan` and in a `form`. Each fused kernel has a
folder with its Python and its C++, and `common` has what several of them need. `stock` has the same layers on the
backend's own ops. `layers` and `sek` only hold public names.
"""

"""The one training loop, and the run that it makes. `capsnet.api` calls it.

`_opening` starts or loads a `_run.Run`, `_fitting` trains it and `_outputs` draws it. All three
stand on `_feeding`, `_rows`, `_storage` and `_config`.
"""

__all__: list[str] = []

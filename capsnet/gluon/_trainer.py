"""Applies an optimiser to a set of parameters, and keeps its state."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from capsnet import autograd, nd, parallel
from capsnet import optimizer as optimizers
from capsnet._devices import Array, context_of, to_context
from capsnet.gluon import _states
from capsnet.gluon._files import load_arrays
from capsnet.gluon._parameter import Parameter
from capsnet.gluon._parameter_dict import ParameterDict
from capsnet.gluon._replicas import Replicas
from capsnet.kernels._gate import gradient_gate
from capsnet.kernels._updates import Update
from capsnet.nd import NDArray
from capsnet.nd._files import FileName, write_npz
from capsnet.nd._gradients import Variable
from capsnet.nd._op import quiet
from capsnet.optimizer._fused import Fused

Parameters: TypeAlias = ParameterDict | Mapping[str, Parameter] | Iterable[Parameter]
# The parameters to update, each with the leaf that holds its gradient.
Fresh: TypeAlias = list[tuple[_states.Entry, Variable]]


def _named(params: Parameters) -> dict[Parameter, str]:
    """Each parameter once, with its first name."""
    if isinstance(params, ParameterDict):
        params = params.values()
    if not isinstance(params, Iterable):
        raise TypeError(f"expected parameters such as net.collect_params(), got {params!r}")
    names: dict[Parameter, str] = {}
    for name, parameter in params.items() if isinstance(params, Mapping) else enumerate(params):
        if not isinstance(parameter, Parameter):
            raise TypeError(f"expected a Parameter, got {type(parameter).__name__}")
        names.setdefault(parameter, str(name))
    return names


def _check_store(kvstore: object, compression_params: object) -> None:
    if kvstore not in (None, "device", "local", "nccl") or compression_params:
        raise ValueError(
            "there is no KVStore, so kvstore must be 'device', 'local', 'nccl' or None, without "
            f"compression_params; got {kvstore!r}. To train on several devices or machines, pass "
            "distributed=True and start a process for each with mpiexec."
        )


class Trainer:
    """Updates `params` by `optimizer`: an instance, or a name with `optimizer_params`.

    The saved state is named by the keys of a plain dict, such as `net.params_by_path()`, and
    otherwise by position, since the names in a ParameterDict vary with what else was built.

    With `skip_nonfinite`, a step in which any gradient holds NaN or inf changes no weight and no
    moment, and adds to `skipped_steps`. The step still counts for the rate's schedule and for any
    bias correction, since with SGD and Adam a GPU decides that by itself, without the host.

    With `distributed`, the ranks that `mpiexec` started train as one: all take rank 0's weights,
    and `step` sums their gradients and their batch sizes. Without a launcher it changes nothing.
    MXNet's local kinds of `kvstore`, and `update_on_kvstore`, make no difference on one device.
    """

    def __init__(
        self,
        params: Parameters,
        optimizer: optimizers.Optimizer | str,
        optimizer_params: Mapping[str, Any] | None = None,
        kvstore: str | None = "device",
        compression_params: None = None,
        update_on_kvstore: bool | None = None,
        *,
        skip_nonfinite: bool = False,
        distributed: bool = False,
    ) -> None:
        _check_store(kvstore, compression_params)
        if isinstance(optimizer, str):
            optimizer = optimizers.create(optimizer, **(optimizer_params or {}))
        elif optimizer_params:
            raise ValueError("optimizer_params must be None when the optimiser is an instance")
        self._optimizer = optimizer
        names = _named(params)
        self._entries = [
            _states.Entry(optimizer, index, name, parameter)
            for index, (parameter, name) in enumerate(names.items())
        ]
        self._skip_nonfinite = skip_nonfinite
        self._skipped: Array | None = None
        is_shared = distributed and parallel.world().size > 1
        if is_shared and isinstance(optimizer, optimizers.SGLD):
            raise ValueError(
                "SGLD cannot be distributed, because each rank's own noise would drive the weights "
                "apart. Without distributed=True, each rank runs a chain of its own."
            )
        self._replicas = Replicas(parallel.world(), list(names)) if is_shared else None

    @property
    def optimizer(self) -> optimizers.Optimizer:
        return self._optimizer

    @property
    def skipped_steps(self) -> NDArray:
        """How many steps `skip_nonfinite` has held back: one int64, on the parameters' device."""
        if self._skipped is not None:
            return NDArray(self._skipped).copy()
        ctx = self._entries[0].parameter._device() if self._entries else None
        return nd.zeros(1, ctx, "int64")

    @property
    def learning_rate(self) -> float:
        return self._optimizer.learning_rate

    def set_learning_rate(self, lr: float) -> None:
        self._optimizer.set_learning_rate(lr)

    @quiet
    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Update the parameters by their gradients over `batch_size`. The gradients are unchanged.

        A parameter that no backward pass has reached since the last step is an error, and then
        nothing is updated; with `ignore_stale_grad` it is skipped.

        Among several ranks, `batch_size` is this rank's own rows, which may be 0. Every rank must
        call, and is left with the summed gradients.
        """
        if self._replicas and 0 <= batch_size < math.inf:
            batch_size = self._replicas.finish_step(batch_size)
        if not 0 < batch_size < math.inf:
            raise ValueError(f"batch_size must be positive, got {batch_size}")
        if not (fresh := self._fresh(ignore_stale_grad)):
            return
        optimizer = self._optimizer
        rescale = optimizer.rescale_grad / float(batch_size)
        gate = self._gate([variable.grad.raw for _, variable in fresh], rescale)
        optimizer.num_update += 1
        # A subclass may have changed any part of `update`, so it gets the calls that MXNet makes.
        if type(optimizer) is optimizers.SGD or type(optimizer) is optimizers.Adam:
            self._update_together(optimizer, fresh, rescale, gate)
        elif not (factor := 1.0 if gate is None else float(gate[0])) < 0:
            self._update_each(fresh, rescale * factor)
        for entry, variable in fresh:
            entry.updates += 1
            variable.fresh = False

    def allreduce_grads(self) -> None:
        """Sum the gradients over the ranks now, so that they can be changed before `update`."""
        if self._replicas:
            self._replicas.add_up_early()

    def update(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """`step`, under the name that MXNet gives it after `allreduce_grads`."""
        self.step(batch_size, ignore_stale_grad)

    @staticmethod
    def _update_together(
        optimizer: Fused, fresh: Fresh, rescale: float, gate: Array | None
    ) -> None:
        rate, updates = optimizer.learning_rate, []
        for entry, variable in fresh:
            parameter = entry.parameter
            arrays = parameter.data().raw, variable.grad.raw, *entry.slots()
            correction = optimizer._correction(optimizer._first_count + entry.updates + 1)
            own_rate = rate * parameter.lr_mult * correction
            updates.append(Update(arrays, own_rate, optimizer.wd * parameter.wd_mult))
        optimizer._update_all(updates, rescale, gate)

    def _update_each(self, fresh: Fresh, rescale: float) -> None:
        optimizer, entries = self._optimizer, self._entries
        first = optimizer._first_count
        optimizer._index_update_count = {each.index: first + each.updates for each in entries}
        optimizer._multipliers = {
            each.index: (each.parameter.lr_mult, each.parameter.wd_mult) for each in entries
        }
        given, optimizer.rescale_grad = optimizer.rescale_grad, rescale
        try:
            with autograd.pause():
                for entry, variable in fresh:
                    weight = entry.parameter.data()
                    optimizer.update(entry.index, weight, variable.grad, entry.state())
        finally:
            optimizer.rescale_grad = given

    def _gate(self, grads: list[Array], rescale: float) -> Array | None:
        """What all gradients together decide about this step, if anything."""
        max_norm = self._optimizer.clip_global_norm
        if self._skip_nonfinite:
            skipped = self.skipped_steps.raw if self._skipped is None else self._skipped
            ctx = context_of(grads[0])
            self._skipped = skipped if context_of(skipped) == ctx else to_context(skipped, ctx)
        elif max_norm is None:
            return None
        return gradient_gate(grads, rescale=rescale, max_norm=max_norm, skipped=self._skipped)

    def _fresh(self, ignore_stale: bool) -> Fresh:
        fresh, stale = [], []
        for entry in self._entries:
            parameter = entry.parameter
            if parameter._grad_req == "null":
                continue
            # A layer that has never run may still be waiting for its shape.
            if parameter._deferred is None and (variable := parameter._variable()).fresh:
                fresh.append((entry, variable))
            else:
                stale.append(parameter.name)
        if stale and not ignore_stale:
            raise RuntimeError(
                f"no backward pass has reached {', '.join(stale)} since the last step. "
                "If the loss is not meant to use them, call step with ignore_stale_grad=True."
            )
        return fresh

    def get_state(self) -> dict[str, Array]:
        """The optimiser's state as NumPy arrays. Its settings are not part of it.

        The names are `num_update`, and for each parameter `NAME.updates` and, once it has had
        one, its arrays: `NAME.velocity` (SGD with momentum), `NAME.mean` and `NAME.var` (Adam) and
        so on, or `NAME.state0` onwards for a `create_state` of your own.
        """
        return _states.as_arrays(self._entries, self._optimizer.num_update)

    def set_state(self, state: Mapping[str, Array]) -> None:
        """Take over what `get_state` gave. If it does not fit, nothing changes."""
        self._optimizer.num_update = _states.restore(self._entries, state)

    def save_states(self, fname: FileName) -> None:
        """Write `get_state()` to a .npz file, whole or not at all."""
        write_npz(fname, self.get_state())

    def load_states(self, fname: FileName) -> None:
        """`set_state` from a file that `save_states` wrote."""
        self.set_state(load_arrays(fname))

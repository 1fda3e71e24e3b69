"""Stacking plain torch modules, which are written for one run, with `torch.func.vmap`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from compolab.stacked.formulas import FORMULAS
from compolab.stacked.streams import Streams


class PlainStack(TorchFunctionMode):
    """Gives each weight and buffer of `models[0]` a run axis, with a row for each of `models`.

    Code for one run then goes through `for_each_run`. From there, `for_all_runs` leads back to
    code that wants the run axis. As a torch function mode, it takes over what vmap can't do.
    """

    def __init__(self, models: Sequence[nn.Module], streams: Streams) -> None:
        self.streams, self.n_runs, self._modules = streams, len(models), _Modules(models[0])
        for same in zip(*([*x.parameters(), *x.buffers()] for x in models), strict=True):
            same[0].data = torch.stack(same).detach()
        self.run: Tensor | None = None
        """Inside `for_each_run`, the number of the run. Outside, None."""

    def for_each_run(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function` of one run's tensors, as a function of tensors (R, ...)."""

        def one_run(run: Tensor, weights: dict[str, Tensor], *args: Any) -> Any:
            call, after = (function, *args), dict(weights)
            with self._seeing(run), self:
                result = torch.func.functional_call(self._modules, after, call, tie_weights=False)
            for name, tensor in weights.items():
                if after[name] is not tensor:  # A module has assigned to its buffer.
                    tensor.copy_(after[name].detach())
            return result

        def stacked(*args: Any, **kwargs: Any) -> Any:
            if self.run is not None:
                return function(*args, **kwargs)
            runs = torch.arange(self.n_runs, device=self.streams.device)
            weights = self._modules.tensors()
            try:
                return _through(torch.func.vmap, one_run, runs, weights, args, kwargs)
            except RuntimeError as error:
                error.add_note("This was in a stack: try a sweep with --stack_size 1.")
                raise

        return stacked

    def for_all_runs(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function` of tensors (R, ...), which code for one run can call too."""

        def stacked(_runs: Tensor, args: Any, kwargs: Any) -> Any:
            with self._seeing(None):
                return function(*args, **kwargs)

        def one_run(*args: Any, **kwargs: Any) -> Any:
            if self.run is None:
                return function(*args, **kwargs)
            return _through(_LeaveVmap.around, stacked, self.run, args, kwargs)

        return one_run

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if self.run is None:
            return function(*args, **kwargs)
        if function in FORMULAS:
            result = FORMULAS[function](self, *args, **kwargs)
            if result is not NotImplemented:
                return result
        try:
            return function(*args, **kwargs)
        except RuntimeError as error:  # Among other things, vmap refuses to draw.
            return self.for_all_runs(self._draw)(function, args, kwargs, error)

    def _draw(self, function: Any, args: Any, kwargs: Any, refusal: RuntimeError) -> Any:
        """Call a random `function` run by run. If it draws nothing, vmap's `refusal` stands."""
        cuda = self.streams.device.type == "cuda" and torch.cuda.default_generators
        shared = cuda[torch.cuda.current_device()] if cuda else torch.default_generator
        results = []
        for run, own in enumerate(self.streams.torch_generators):
            own_args, own_kwargs = _map(Tensor.clone, _map(itemgetter(run), (args, kwargs)))
            shared.set_state(before := own.get_state())
            results.append(function(*own_args, **own_kwargs))
            if torch.equal(before, after := shared.get_state()):
                raise refusal
            own.set_state(after)
        columns = zip(*map(tensors_in, results), strict=True)
        return _with_tensors(results[0], [torch.stack(column) for column in columns])

    @contextmanager
    def _seeing(self, run: Tensor | None) -> Iterator[None]:
        outer, self.run = self.run, run
        try:
            yield
        finally:
            self.run = outer


class _Modules(nn.ModuleList):
    """A model's modules, under names that stay the same when a plugin wraps one of them."""

    def __init__(self, model: nn.Module) -> None:
        owners = [x for x in model.modules() if [*x.parameters(False), *x.buffers(False)]]
        super().__init__(owners)

    def tensors(self) -> dict[str, Tensor]:
        return {
            name: tensor
            for index, module in enumerate(self)
            for named in (module.named_parameters, module.named_buffers)
            for name, tensor in named(str(index), recurse=False, remove_duplicate=False)
        }

    def forward(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        return function(*args, **kwargs)


class _LeaveVmap(torch.autograd.Function):
    """Under vmap, torch calls only `vmap`, with the whole tensors. Autograd sees what it does."""

    @classmethod
    def around(cls, function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *tensors: cls.apply(function, *tensors)

    @staticmethod
    def forward(*_inputs: Any) -> Any:
        raise NotImplementedError

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None: ...

    @staticmethod
    def vmap(info: Any, axes: Any, function: Any, *tensors: Tensor) -> Any:  # type: ignore[override]
        def runs_first(x: Tensor, axis: int | None) -> Tensor:
            if axis is None:
                return x.expand(info.batch_size, *x.shape)
            return x.movedim(axis, 0) if axis else x

        return function(*(runs_first(*each) for each in zip(tensors, axes[1:], strict=True))), 0


def _through(transform: Callable[..., Any], function: Callable[..., Any], *args: Any) -> Any:
    """`transform(function)(*args)`. The transform sees the tensors, and all else passes it by."""
    results = []

    def of_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
        results.append(function(*_with_tensors(args, tensors)))
        return tuple(tensors_in(results[0])) or tensors[:1]  # A transform needs a result.

    tensors = transform(of_tensors)(*tensors_in(args))
    return _with_tensors(results[0], tensors)


def _map(function: Callable[[Tensor], Any], value: Any) -> Any:
    """`value`, with `function` applied to each tensor in its tuples, lists and dictionaries."""
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, dict):
        return {key: _map(function, each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))([_map(function, each) for each in value])
    return value


def tensors_in(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    _map(found.append, value)
    return found


def _with_tensors(value: Any, tensors: Sequence[Tensor]) -> Any:
    remaining = iter(tensors)
    return _map(lambda _: next(remaining), value)

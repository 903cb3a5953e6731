"""All of a variational autoencoder but its two networks."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from capsnet import autograd, gluon, nd
from capsnet._devices import Array
from capsnet.model import Model, Spec
from capsnet.nd import NDArray
from capsnet.nd._op import not_an_array
from capsnet.vae import _bounds, _figures
from capsnet.vae._binarizing import binarized, repeatable_draws
from capsnet.vae._latent import (
    GaussianLatent,
    balanced_noise,
    kl_per_latent,
    normal_like,
    reparameterize,
    sampled_kl,
)
from capsnet.vae._likelihoods import BernoulliLoss, GaussianLoss
from capsnet.vae._options import AutoencoderOptions, check_options, is_table

# The activations that one decoder call may hold. A CPU wants them in its cache, and a GPU wants
# few launches.
_FLOATS_AT_ONCE = {"cpu": 1 << 20, "gpu": 1 << 25}
# A latent is active if its posterior mean varies this much over the data. Burda et al. (2016).
_ACTIVE_VARIANCE = 0.01
_EMBEDDED_DRAWS = 8
_BINARIZATIONS = {
    "none": "no binarisation, so grey levels get no true likelihood",
    "fixed": "fixed binarisation at 0.5",
    "dynamic": "dynamic binarisation",
}


class Autoencoder(Model):
    """A standard normal prior, a diagonal Gaussian posterior, and a likelihood.

    A subclass makes `encoder`, `latent` and `decoder`, and counts `_activations` for one row of
    either network. Calling the model redraws its inputs from their posterior means.
    """

    captions = _figures.CAPTIONS
    needs_labels: ClassVar[bool] = False
    needs_pixels: ClassVar[bool] = True
    monitor = "elbo"
    evaluation_settings = ("likelihood", "binarize", "nll_samples")

    options: AutoencoderOptions
    encoder: gluon.Block
    latent: GaussianLatent
    decoder: gluon.Block
    _activations: int

    def __init__(self, spec: Spec, options: AutoencoderOptions | None = None) -> None:
        super().__init__(spec, options or self._options_for(spec))
        check_options(spec, self.options)
        self.likelihood = _likelihood(spec, self.options)

    @classmethod
    def _options_for(cls, spec: Spec) -> AutoencoderOptions:
        names = cls.Options.__dataclass_fields__  # type: ignore[attr-defined]
        return cls.Options(**{k: v for k, v in cls.defaults_for(spec, {}).items() if k in names})

    def describe(self) -> str:
        """The architecture, the likelihood and the binarisation, in one line."""
        likelihood = "Gaussian likelihood, no binarisation"
        if self.options.likelihood == "bernoulli":
            likelihood = f"Bernoulli likelihood, {_BINARIZATIONS[self.options.binarize]}"
        return f"{self._architecture()}, {likelihood}"

    def _architecture(self) -> str:
        raise NotImplementedError

    # Bounds on the likelihood

    def loss(
        self, x: NDArray, y: Any, step: int, *, noise: NDArray | None = None
    ) -> dict[str, NDArray]:
        """The "loss", and "reconstruction" and "kl", which add up to minus "elbo".

        The loss is minus the ELBO too, but for an "adjustment" where settings change what training
        minimises. `noise` `(samples · importance_samples, B, latents)` replaces the normal draws.
        """
        x = binarized(x, self.options.binarize)
        return self._terms(x, *self._posterior(x), step, noise)

    def loss_and_predictions(
        self, x: NDArray, y: Any, step: int
    ) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        """The predictions are the posterior means, which `summarize` needs."""
        x = binarized(x, self.options.binarize)
        mean, log_std = self._posterior(x)
        return self._terms(x, mean, log_std, step), {"code": mean}

    def summarize(self, predictions: Mapping[str, Array]) -> dict[str, float]:
        variances = predictions["code"].var(axis=0, dtype="float64")
        return {"active_units": float((variances > _ACTIVE_VARIANCE).sum())}

    def slow_terms(self, x: NDArray, y: Any) -> dict[str, NDArray]:
        """The "nll", -log p(x), by importance sampling. On average it errs on the high side."""
        x = binarized(x, self.options.binarize)
        mean, log_std = self._posterior(x)

        def log_weights(part: slice, count: int) -> NDArray:
            noise = normal_like(mean[part], count)
            z = reparameterize(mean[part], log_std[part], noise)
            return -(self._reconstruction(z, x[part]) + sampled_kl(z, log_std[part], noise))

        samples = self.options.nll_samples
        estimate = _bounds.log_likelihood(log_weights, len(x), samples, self._at_once(x))
        return {"nll": -estimate.astype(x.dtype)}

    def predict(self, x: NDArray) -> dict[str, NDArray]:
        """Each row's "elbo", which is low for an anomaly, with its "reconstruction" and "kl".

        All rows of all calls get the same noise, so a row's figures depend on that row alone.
        """
        how, count = self.options.binarize, self.options.predict_samples
        noise = nd.array(balanced_noise(count, self.options.latents), x.context, x.dtype)
        per_draw = 1 if how == "dynamic" else count
        sums = nd.zeros((2, len(x)), x.context, "float64")
        for draw, seen in enumerate(repeatable_draws(x, how, count)):
            mean, log_std = self._posterior(seen)
            kl = kl_per_latent(mean, log_std).sum(axis=1)
            for sample in range(draw * per_draw, (draw + 1) * per_draw):
                z = reparameterize(mean, log_std, noise[sample].broadcast_to(mean.shape))
                sums = sums + nd.stack(self._reconstruction(z, seen), kl).astype("float64")
        reconstruction, kl = nd.split((sums / count).astype(x.dtype), 2, 0, squeeze_axis=True)
        return {"elbo": -(reconstruction + kl), "reconstruction": reconstruction, "kl": kl}

    def _terms(
        self, x: NDArray, mean: NDArray, log_std: NDArray, step: int, noise: NDArray | None = None
    ) -> dict[str, NDArray]:
        options, training = self.options, autograd.is_training()
        k = options.importance_samples if training else 1
        shape = (options.samples * k, *mean.shape)
        if noise is None:
            noise = normal_like(mean, shape[0])
        elif noise.shape != shape:
            raise ValueError(f"expected noise of shape {shape}, got {noise.shape}")
        z = reparameterize(mean, log_std, noise)
        reconstructions, kls = self._reconstruction(z, x), kl_per_latent(mean, log_std)
        reconstruction, kl = reconstructions.mean(axis=0), kls.sum(axis=1)
        loss = reconstruction + kl
        terms = {"loss": loss, "elbo": -loss.detach(), "reconstruction": reconstruction, "kl": kl}
        warmup = options.kl_warmup_steps
        is_plain = (k, options.kl_weight, warmup, options.free_bits) == (1, 1, 0, 0)
        if is_plain or not training:
            return terms

        beta = options.kl_weight * (step / warmup if step < warmup else 1)
        if k > 1:
            log_weights = -(reconstructions + beta * sampled_kl(z, log_std, noise))
            objective = -_bounds.log_mean_exp(log_weights.reshape((k, -1, len(x)))).mean(axis=0)
        else:
            paid = _bounds.with_free_bits(kls, options.free_bits) if options.free_bits else kls
            objective = reconstruction + beta * paid.sum(axis=1)
        return terms | {"loss": objective, "adjustment": objective.detach() - loss.detach()}

    def _reconstruction(self, z: NDArray, x: NDArray) -> NDArray:
        """-log p(x | z) for codes `(..., B, latents)`."""
        decoded = self.decoder(z.reshape((-1, z.shape[-1])))
        if self.options.likelihood == "gaussian":
            decoded = self._expected(decoded)
        return self.likelihood(decoded.reshape((*z.shape[:-1], *self.spec.shape)), x)

    # Codes, and what they stand for

    def forward(self, x: NDArray) -> NDArray:
        return self.decode(self.embed(x))

    def embed(self, x: NDArray) -> NDArray:
        """The posterior mean, `(B, latents)`, averaged over any dynamic binarisation."""
        # An encoder that learned on 0s and 1s misreads the grey levels themselves.
        seen = repeatable_draws(x, self.options.binarize, _EMBEDDED_DRAWS)
        return nd.stack(*(self._posterior(each)[0] for each in seen)).mean(axis=0)

    def decode(self, z: NDArray) -> NDArray:
        """The mean of p(x | z) for codes `(B, latents)`."""
        if not isinstance(z, NDArray):
            raise not_an_array(z)
        if z.shape[1:] != (self.options.latents,):
            raise ValueError(f"expected codes of shape (B, {self.options.latents}), got {z.shape}")
        step = self._at_once(z)
        parts = (self.decoder(z[at : at + step]) for at in range(0, max(1, len(z)), step))
        return self._expected(nd.concat(*parts, dim=0)).reshape((len(z), *self.spec.shape))

    def reconstruct(self, x: NDArray) -> NDArray:
        return self(x)

    def sample(self, count: int) -> NDArray:
        """`decode` of codes from the prior."""
        like = self.latent.dense.weight.data()
        shape = (count, self.options.latents)
        return self.decode(nd.random.normal(shape=shape, dtype=like.dtype, ctx=like.context))

    def interpolate(self, start: NDArray, end: NDArray, steps: int) -> NDArray:
        """`decode` along the straight line between two posterior means, both included."""
        if start.shape != end.shape:
            raise ValueError(f"expected an end of shape {start.shape}, got {end.shape}")
        codes = _figures.between(self.embed(start), self.embed(end), steps)
        drawn = self.decode(codes.reshape((-1, self.options.latents)))
        return drawn.reshape((len(start), steps, *self.spec.shape))

    def figures(self, x: NDArray, y: Any) -> dict[str, NDArray]:
        """Reconstructions, samples, interpolations, traversals and the manifold. Not of tables."""
        if is_table(self.spec):
            return {}
        seen = binarized(x, self.options.binarize)
        shown = seen if self.options.binarize == "fixed" else x
        kl = kl_per_latent(*self._posterior(seen))
        return _figures.figures(shown, self.embed(x), kl, self.decode)

    def bytes_per_example(self) -> int:
        draws = self.options.samples * self.options.importance_samples
        # Four bytes each, for a value and its gradient.
        return 4 * 2 * (1 + draws) * self._activations

    def _posterior(self, x: NDArray) -> tuple[NDArray, NDArray]:
        if x.shape[1:] != self.spec.shape:
            raise ValueError(
                f"expected a batch of inputs of shape {self.spec.shape}, got {x.shape}"
            )
        return self.latent.posterior(self.encoder(self.normalize(x)))

    def _expected(self, decoded: NDArray) -> NDArray:
        """The likelihood's mean. Pixels lie in [0, 1], whichever the likelihood."""
        return decoded if is_table(self.spec) else nd.sigmoid(decoded)

    def _at_once(self, like: NDArray) -> int:
        """How many codes to decode in one call."""
        return math.ceil(_FLOATS_AT_ONCE[like.context.device_type] / self._activations)


def _likelihood(spec: Spec, options: AutoencoderOptions) -> gluon.Block:
    if options.likelihood == "bernoulli":
        return BernoulliLoss()
    start, floor = -0.5 if is_table(spec) else -2.0, options.min_log_std
    likelihood = GaussianLoss(
        initial_log_std=max(start, floor), min_log_std=floor, in_channels=spec.shape[0]
    )
    if is_table(spec):
        # A feature's noise may be all of its spread or next to none, and a table gets few steps.
        likelihood.collect_params().setattr("lr_mult", 10)
    return likelihood

from dataclasses import replace

import pytest
import tiny
import torch
from torch.distributions import Categorical, MixtureSameFamily, Normal, kl_divergence
from torch.testing import assert_close

from varicap.models.decoding.sampling import generate, likeliest
from varicap.models.scratch.layout import Packing
from varicap.models.scratch.mixture import Mixture
from varicap.models.scratch.vat import VatOptions
from varicap.training.objectives.table import OBJECTIVES
from varicap.training.plan import choose_options


def kl_bound(q, p):
    return q.kl_bound(p, lambda each: each.mean(0))


def random_mixture(seed, components=4):
    torch.manual_seed(seed)
    means, log_variances = torch.randn(2, 1, 3, components, dtype=torch.double)
    return Mixture(torch.randn(3, components).double().log_softmax(1), means, log_variances)


def distribution(mixture):
    gaussians = Normal(mixture.means[0], (mixture.log_variances[0] / 2).exp())
    return MixtureSameFamily(Categorical(logits=mixture.log_weights), gaussians)


def draws(mixture, count=100_000):
    many = replace(
        mixture,
        means=mixture.means.expand(count, -1, -1),
        log_variances=mixture.log_variances.expand(count, -1, -1),
    )
    return many.draw(torch.randn(count, 6, dtype=torch.double))


@pytest.mark.parametrize("training", [False, True])
def test_only_the_prior_sees_later_words(training):
    model = tiny.model("vat").train(training)

    def mixtures(last_words):
        torch.manual_seed(0)
        captions = tiny.tokens([[["the", "dog", *last_words]]], model.vocabulary, 6)
        packing = Packing(model.encode(tiny.images([3])), captions.mask)
        text = model.read_text(packing, packing.pack(captions.inputs))
        return model.posterior(packing, text), model.prior(packing, captions)

    (posterior, prior), (other_posterior, other_prior) = map(
        mixtures, (["runs", "red", "big"], ["sits", "cat", "grass"])
    )
    # Position 2 predicts the first word that differs.
    assert_close(posterior.means[:3], other_posterior.means[:3])
    assert_close(posterior.log_variances[:3], other_posterior.log_variances[:3])
    assert not torch.allclose(posterior.means[3:], other_posterior.means[3:])
    assert not torch.allclose(prior.means[0], other_prior.means[0])


@pytest.mark.parametrize("seed", range(4))
def test_the_bound_is_at_least_the_true_kl(seed):
    q = random_mixture(seed)
    far = random_mixture(seed + 10)
    # Close, well separated components make the bound nearly tight.
    q = replace(q, means=q.means * 30) if seed % 2 else q
    p = replace(far, means=q.means + 0.3) if seed % 2 else far
    latents = distribution(q).sample((100_000,))
    terms = (distribution(q).log_prob(latents) - distribution(p).log_prob(latents)).sum(1)
    assert kl_bound(q, p) >= terms.mean() - 3 * terms.std() / len(terms) ** 0.5


def test_the_bound_is_zero_for_equal_mixtures():
    assert kl_bound(random_mixture(0), random_mixture(0)) == 0


def test_the_bound_is_the_gaussian_kl_for_one_component():
    q, p = random_mixture(0, components=1), random_mixture(1, components=1)
    exact = kl_divergence(*(distribution(each).component_distribution for each in (q, p)))
    assert_close(kl_bound(q, p), exact.sum())


def test_each_dimension_draws_its_own_component_by_its_weight():
    weights = torch.tensor([[0.2, 0.8], [0.5, 0.5], [0.9, 0.1]], dtype=torch.double)
    means = torch.tensor([-10.0, 10.0], dtype=torch.double).expand(1, 3, 2)
    torch.manual_seed(0)
    latents = draws(Mixture(weights.log(), means, torch.full_like(means, -2)))
    second = (latents > 0).double()
    assert_close(second.mean(0), weights[:, 1], atol=0.01, rtol=0)
    assert_close(torch.corrcoef(second.T), torch.eye(3).double(), atol=0.02, rtol=0)
    assert (latents - 10 * latents.sign()).var().log().item() == pytest.approx(-2, abs=0.02)


def test_cross_entropy_alone_reaches_the_priors_mixture_weights():
    model = tiny.model("vat", beta=0).train()
    batch = tiny.batch(model)
    model.likelihood_loss(model.encode(batch.images), batch.references).value.backward()
    assert model.prior_head.logits.grad.abs().min() > 0
    assert not model.posterior_head.logits.grad.any()


def test_the_loss_is_cross_entropy_plus_beta_times_the_kl():
    model = tiny.model("vat", beta=0.5, **tiny.NO_DROPOUT).train()
    batch = tiny.batch(model)
    memory = model.encode(batch.images)
    loss = model.likelihood_loss(memory, batch.references)
    assert loss.statistics["kl"] > 0
    assert_close(loss.value, loss.statistics["cross_entropy"] + 0.5 * loss.statistics["kl"])
    assert_close(model.latent_loss(memory, batch.references).value, 0.5 * loss.statistics["kl"])


def test_validation_never_uses_the_prior():
    model = tiny.model("vat")
    model.prior_head.mean.bias.data.fill_(torch.nan)
    batch = tiny.batch(model)
    assert model.likelihood_loss(model.encode(batch.images), batch.references).value.isfinite()


def test_latents_alone_vary_greedy_captions_and_a_seed_repeats_them():
    model = tiny.model("vat")
    model.latent.weight.data *= 10

    def captions(seed):
        torch.manual_seed(seed)
        return generate(model, model.encode(tiny.images([3])), 20, likeliest).tokens[0]

    assert len(captions(0).unique(dim=0)) > 1
    assert captions(0).equal(captions(0))
    assert not captions(0).equal(captions(1))


def test_beta_follows_the_number_of_components_unless_it_is_given():
    def beta(**given):
        return choose_options(given, "vat", "xe")[0].beta

    assert [beta(components=k) for k in (1, 4, 32, 64)] == [0.47, 0.422, 0.35, 0.35]
    assert beta(components=1, beta=0.35) == beta() == 0.35
    assert VatOptions(components=1, beta=0.35).beta == 0.35


@pytest.mark.parametrize("name", [k for k, each in OBJECTIVES.items() if each.stage == "reward"])
def test_under_a_reward_the_prior_is_still_paid_for_knowing_the_caption(name):
    def priors_gradient(**given):
        model = tiny.model("vat", beta=0)
        options = choose_options(given, "vat", name)[1]
        loss = OBJECTIVES[name](options, model, tiny.FREQUENCIES)(model, tiny.batch(model))
        return tiny.gradient(model.prior_head, loss.value)

    assert priors_gradient().any()
    assert priors_gradient(elbo_weight=0).any() == (name == "xe-rl")
    assert choose_options({}, "transformer", name)[1].elbo_weight == 0
    assert OBJECTIVES[name].options_type().elbo_weight == 0
